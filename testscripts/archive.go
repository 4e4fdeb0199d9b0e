package testscripts

import (
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/sevro-go/sevro/engine/fixture"
	"github.com/sevro-go/sevro/engine/text"
)

// Limits on one scenario file.
const (
	maxFile  = 64 << 20
	maxLines = 10_000 // of its script
)

// A position is a place in a scenario file.
type position struct {
	file string
	line int
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p position) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", p, err)
}

func (p position) errorf(format string, args ...any) error {
	return p.wrap(fmt.Errorf(format, args...))
}

// An archive is one .txtar file.
type archive struct {
	lines []*line
	files map[string]file
}

type file struct {
	at      position // of its marker
	content string
}

// A line is a line of the script that is neither blank nor a comment.
type line struct {
	at         position
	text       string
	conditions []string
	command    string // text after the conditions
	opens      bool   // a paragraph starts here
	comment    string // above that paragraph

	// Set by lint.
	words   []string
	inSetup bool   // it runs in the agent's world
	check   string // the name of the check that starts here
}

var (
	paddedMarker = regexp.MustCompile(`(?m)^(-- .+ --)[ \t]+$`)
	condition    = regexp.MustCompile(`^\[[^\s\]#'$]*\][ \t]+`)
)

func readArchive(name string) (*archive, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", name)
	case info.Size() > maxFile:
		return nil, fmt.Errorf("%s: larger than %d MiB; put big fixtures in a repo", name, maxFile>>20)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parseArchive(name, data)
}

func parseArchive(name string, data []byte) (*archive, error) {
	parsed := txtar.Parse([]byte(paddedMarker.ReplaceAllString(text.Decode(data), "$1")))
	script := string(parsed.Comment)
	at := position{name, strings.Count(script, "\n") + 1}
	if i := strings.IndexAny(script, "\r\x00"); i >= 0 {
		return nil, position{name, strings.Count(script[:i], "\n") + 1}.errorf("stray %q: save the file as UTF-8, with LF or CRLF line endings", script[i])
	}
	if at.line > maxLines {
		return nil, fmt.Errorf("%s: the script has more than %d lines", name, maxLines)
	}
	a := &archive{lines: parseLines(name, script), files: map[string]file{}}
	var errs []error
	for _, f := range parsed.Files {
		if before, ok := a.files[f.Name]; ok {
			errs = append(errs, at.errorf("%s is already in the archive, at line %d", f.Name, before.at.line))
		} else if err := checkFileName(f.Name); err != nil {
			errs = append(errs, at.wrap(err))
		}
		a.files[f.Name] = file{at, string(f.Data)}
		at.line += 1 + strings.Count(string(f.Data), "\n")
	}
	return a, errors.Join(errs...)
}

// parseLines gives each paragraph the last block of comments above it.
func parseLines(name, script string) (lines []*line) {
	var comment []string
	var previous string
	for i, s := range strings.Split(script, "\n") {
		s = strings.TrimSpace(s)
		inComment := strings.HasPrefix(previous, "#")
		switch {
		case s == "":
		case s[0] == '#':
			if !inComment {
				comment = nil
			}
			comment = append(comment, strings.Fields(strings.TrimLeft(s, "#"))...)
		default:
			l := &line{at: position{name, i + 1}, text: s, command: s, opens: previous == "" || inComment, comment: strings.Join(comment, " ")}
			for m := condition.FindString(l.command); m != ""; m = condition.FindString(l.command) {
				l.conditions, l.command = append(l.conditions, strings.TrimSpace(m)), l.command[len(m):]
			}
			lines, comment = append(lines, l), nil
		}
		previous = s
	}
	return lines
}

var folders = []string{"workspace", "home", "bin", "skills", "plugins", "wrong"}

// checkFileName also refuses a near miss of a special name, which would
// otherwise be a private file that nothing reads.
func checkFileName(name string) error {
	if err := fixture.CheckName(name); err != nil {
		return err
	}
	first, rest, nested := strings.Cut(name, "/")
	lower := strings.ToLower(first)
	switch {
	case !nested && name != "reference" && (lower == "reference" || path.Ext(name) == "" && text.Suggest(name, []string{"reference"}) != ""):
		return fmt.Errorf("%s would be a private file (did you mean \"reference\"?)", name)
	case !nested && slices.Contains(folders, name):
		return fmt.Errorf("%s is a folder: write %s/NAME", name, name)
	case nested && !slices.Contains(folders, first) && (slices.Contains(folders, lower) || slices.Contains(folders, lower+"s") || text.Suggest(first, folders[:1]) != ""):
		return fmt.Errorf("%s would be a private folder%s", first, text.Suggest(first, folders))
	case (first == "bin" || first == "wrong") && strings.Contains(rest, "/"):
		return fmt.Errorf("want %s/NAME, with no further folder", first)
	case (first == "skills" || first == "plugins") && !strings.Contains(rest, "/"):
		return fmt.Errorf("want %s/NAME/FILE", first)
	}
	return nil
}
