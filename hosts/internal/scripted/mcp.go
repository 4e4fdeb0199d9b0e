package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/hosts/internal/cli"
)

var errAnswered = errors.New("the server has answered")

// callMCP starts the tool's server for this one call.
func callMCP(ctx context.Context, s *engine.Stage, e *engine.Event) error {
	name, tool, _ := cli.MCPTool(e.Tool)
	i := slices.IndexFunc(s.Spec.MCP, func(m engine.MCPServer) bool { return m.Name == name })
	if i < 0 {
		return fmt.Errorf("the case has no MCP server %q", name)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sevro","version":"1"}}}` + "\n"
	request := `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" +
		fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%s,"arguments":%s}}`+"\n", cli.JSON(tool), cli.JSON(json.RawMessage(e.Input)))
	later, send := io.Pipe() // stays open, since a server may quit at the end of its input
	defer later.Close()
	lines := &cli.Lines{Each: func(line []byte) {
		switch reply := gjson.ParseBytes(line); {
		case reply.Get("method").Exists():
		case reply.Get("id").Int() == 1:
			go func() { _, _ = io.WriteString(send, request) }() // a server that has gone is reported below
		case reply.Get("id").Int() == 2:
			e.Result = cmp.Or(cli.Content(reply.Get("result.content")), reply.Get("error.message").Str)
			e.Failed = reply.Get("error").Exists() || reply.Get("result.isError").Bool()
			stop(errAnswered)
		}
	}}
	var stderr cli.Tail
	_, err := s.Run(ctx, engine.Cmd{Args: s.Spec.MCP[i].Command, Stdin: io.MultiReader(strings.NewReader(hello), later), Stdout: lines, Stderr: &stderr})
	if errors.Is(err, errAnswered) {
		return nil
	}
	return fmt.Errorf("the MCP server %s did not answer: %w%s", name, cmp.Or(err, io.EOF), stderr.Quote())
}
