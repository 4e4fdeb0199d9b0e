package graders

import (
	"errors"
	"strings"

	"github.com/sevro-go/sevro/engine"
)

// Votes asks for a majority of an odd number of independent judgments.
type Votes int

// Judge passes if a second model, shown the prompts and the latest answer, finds the proposition true.
func Judge(proposition string, votes ...Votes) engine.Check {
	return JudgeOf(TheAnswer(), proposition, votes...)
}

// JudgeOf shows the judge another text in place of the answer.
func JudgeOf(in Input, proposition string, votes ...Votes) engine.Check {
	n := 1
	if len(votes) > 0 {
		n = int(votes[0])
	}
	var err error
	if n < 1 || n > 99 || n%2 == 0 {
		err = errors.New("the number of votes must be odd, from 1 to 99")
	} else if strings.TrimSpace(proposition) == "" {
		err = errors.New("the proposition is empty")
	}
	return check("judge", []string{proposition}, err, func(e *engine.Evidence) engine.Result {
		return engine.Result{Question: &engine.Question{Proposition: proposition, Subject: in.name, Text: in.read(e), Votes: n}}
	})
}
