// Package extension takes its cases, and a grader, from a Python program.
//
//	SEVRO_HOST=claude:MODEL go test -timeout 0 ./examples/extension
package extension

import (
	"os/exec"
	"testing"

	"github.com/sevro-go/sevro/sevrotest"
)

func TestExtension(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	sevrotest.Extension(t, sevrotest.ExtensionConfig{Command: []string{"python3", "brevity.py"}, Configuration: `{"maxWords": 20}`})
}
