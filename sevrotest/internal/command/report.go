package command

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sevro-go/sevro/engine/evidence"
	"github.com/sevro-go/sevro/engine/text"
	"github.com/sevro-go/sevro/sevrotest/internal/render"
	"github.com/sevro-go/sevro/sevrotest/internal/report"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "report [RUN...]", Short: "Report on runs, by default the latest"}
	format := cmd.Flags().String("format", "", "text, markdown, json, junit or html; by default that of the output's name, or text")
	output := cmd.Flags().StringP("output", "o", "", "a file to write")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		*format = cmp.Or(*format, map[string]string{".md": "markdown", ".json": "json", ".xml": "junit", ".html": "html"}[filepath.Ext(*output)], "text")
		if render.Formats[*format] == nil || *format == "html" && len(names) > 1 {
			return usage(fmt.Errorf("want one of the formats %v, and for html one run", text.Keys(render.Formats)))
		}
		var reports []*report.Report
		var problems []string
		for i := range max(len(names), 1) {
			run, err := findRun(append(names, evidence.Latest)[i])
			if err != nil {
				return err
			}
			r := report.Of(run, ".", true)
			reports, problems = append(reports, r), append(problems, r.Problems...)
		}
		var out bytes.Buffer
		err := render.Formats[*format](&out, reports)
		if err == nil {
			err = deliver(out.Bytes(), *output)
		}
		if err != nil || len(problems) == 0 {
			return err
		}
		if *format == "text" && *output == "" { // the reader has just seen them
			return exitEvidence
		}
		return unsound(problems)
	}
	return cmd
}

// deliver writes a report to a file, or with no name to stdout.
func deliver(data []byte, file string) error {
	if file == "" {
		_, err := os.Stdout.Write(data)
		return err
	}
	if err := os.WriteFile(file, data, 0o644); err != nil {
		return usage(err)
	}
	fmt.Fprintln(os.Stderr, "wrote", text.Printable(file))
	return nil
}
