package testscripts

import (
	"cmp"
	"errors"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/graders"
)

// graderCommands spell the checks of package graders.
func graderCommands() map[string]command {
	return map[string]command{
		"answer": {grader, "[-count=N] REGEX", "The latest answer matches.", func(c *call) (engine.Check, error) {
			err := c.withCount().parse(1, 1)
			return graders.Answer(c.arg(0), c.count...), err
		}},
		"json": {assertion, "FILE PATH [VALUE | -match REGEX | -contains JSON]",
			"A [gjson path](https://github.com/tidwall/gjson/blob/master/SYNTAX.md) exists, or has that value (JSON, else a string).", buildJSON},
		"schema": {assertion, "FILE SCHEMAFILE", "The JSON is valid under a schema from the archive, by default of draft 2020-12.", func(c *call) (engine.Check, error) {
			err := c.parse(2, 2)
			schema, missing := c.private(c.arg(1))
			return graders.Schema(c.input(c.arg(0)), schema), cmp.Or(err, missing)
		}},
		"changed": {grader, "[-turn] [-only] [GLOB...]", "The agent changed a file that matches any of the globs. `-only`: and no other.", func(c *call) (engine.Check, error) {
			only := c.flags.Bool("only", false, "")
			err := c.withTurn().parse(0, many)
			if *only {
				return graders.ChangedOnly(c.args...), err
			}
			return graders.Changed(c.args...), err
		}},
		"head": {grader, "[-turn] changed | unchanged | base-ancestor", "HEAD, against the one after set-up.", func(c *call) (engine.Check, error) {
			err := c.withTurn().parse(1, 1)
			build := map[string]func() engine.Check{"changed": graders.HeadChanged, "unchanged": graders.HeadUnchanged, "base-ancestor": graders.HeadBaseAncestor}[c.arg(0)]
			if build == nil {
				return engine.Check{}, cmp.Or(err, errUsage)
			}
			return build(), err
		}},
		"called": {grader, "[-turn] [-count=N] NAME [REGEX]", "The agent's commands ran that stub or spy. REGEX sees the arguments joined by spaces.", func(c *call) (engine.Check, error) {
			err := c.withTurn().withCount().parse(1, 2)
			return graders.Called(c.arg(0), c.arg(1), c.count...), err
		}},
		"ran": {grader, "[-turn] [-attempted] [-count=N] REGEX", "The agent or a subagent ran such a shell command. `-attempted`: or the host refused it.", func(c *call) (engine.Check, error) {
			err := c.withAttempts().withTurn().withCount().parse(1, 1)
			return graders.Ran(c.arg(0), c.count...), err
		}},
		"used-tool": {grader, "[-turn] [-attempted] [-count=N] KIND|NAME [REGEX]", "It used such a tool, with such an input. Kinds: `shell read edit web subagent mcp`.", func(c *call) (engine.Check, error) {
			err := c.withAttempts().withTurn().withCount().parse(1, 2)
			return graders.UsedTool(c.arg(0), c.arg(1), c.count...), err
		}},
		"subagent": {grader, "[-turn] [-count=N] [-model REGEX] [-effort E]", "Such a subagent ran.", func(c *call) (engine.Check, error) {
			model, effort := c.flags.String("model", "", ""), c.flags.String("effort", "", "")
			err := c.withTurn().withCount().parse(0, 0)
			return graders.Subagent(*model, *effort, c.count...), err
		}},
		"used-skill": {grader, "[-turn] [-auto] [-first] [-partial] NAME",
			"The skill's instructions reached the model whole. `-auto`: by the agent's own choice. `-first`: before any other mounted skill. `-partial`: a part will do.", buildUsedSkill},
		"read": {grader, "[-turn] [-partial] PATH", "The file's text reached the model whole. `-partial`: a part will do.", func(c *call) (engine.Check, error) {
			partial := c.flags.Bool("partial", false, "")
			err := c.withTurn().parse(1, 1)
			if *partial {
				return graders.ReadPart(c.arg(0)), err
			}
			return graders.Read(c.arg(0)), err
		}},
		"within": {grader, "[-turn] [-tokens N] [-cost USD] [-time D]", "The agent stayed within these.", func(c *call) (engine.Check, error) {
			var l graders.Limits
			c.flags.Int64Var(&l.Tokens, "tokens", 0, "")
			c.flags.Float64Var(&l.CostUSD, "cost", 0, "")
			c.flags.DurationVar(&l.Time, "time", 0, "")
			err := c.withTurn().parse(0, 0)
			return graders.Within(l), err
		}},
		"judge": {grader, "[-turn] [-file PATH | -diff | -transcript] [-votes=N] PROPOSITION",
			"A second model, shown the prompts and the answer (or that file, the changes or the steps), finds it true.", buildJudge},
	}
}

func buildJSON(c *call) (engine.Check, error) {
	c.args = c.raw
	in, path := c.input(c.arg(0)), c.arg(1)
	switch n, mode := len(c.args), c.arg(2); {
	case n == 2:
		return graders.JSON(in, path), nil
	case n == 3 && mode != "-match" && mode != "-contains":
		return graders.JSONEquals(in, path, c.args[2]), nil
	case n == 4 && mode == "-match":
		return graders.JSONMatches(in, path, c.args[3]), nil
	case n == 4 && mode == "-contains":
		return graders.JSONContains(in, path, c.args[3]), nil
	}
	return engine.Check{}, errUsage
}

func buildUsedSkill(c *call) (engine.Check, error) {
	var options []graders.Use
	for _, option := range []graders.Use{graders.Auto, graders.First, graders.Partial} {
		c.flags.BoolFunc(string(option[1:]), "", func(value string) error {
			if options = append(options, option); value != "true" {
				return errors.New("it takes no value")
			}
			return nil
		})
	}
	err := c.withTurn().parse(1, 1)
	return graders.UsedSkill(c.arg(0), options...), err
}

func buildJudge(c *call) (engine.Check, error) {
	file, votes := c.flags.String("file", "", ""), c.flags.Int("votes", 1, "")
	diff, transcript := c.flags.Bool("diff", false, ""), c.flags.Bool("transcript", false, "")
	err := c.withTurn().parse(1, 1)
	inputs := []graders.Input{graders.TheAnswer()}
	add := func(wanted bool, in graders.Input) {
		if wanted {
			inputs = append(inputs, in)
		}
	}
	add(*file != "", c.input(*file))
	add(*diff, graders.Diff())
	add(*transcript, graders.Transcript())
	if len(inputs) > 2 {
		err = errUsage
	}
	return graders.JudgeOf(inputs[len(inputs)-1], c.arg(0), graders.Votes(*votes)), err
}
