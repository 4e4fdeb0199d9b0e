package sandbox

import (
	"context"
	"net"
)

// A Box is one running sandbox. Windows has none.
type Box struct{}

func (*Sandbox) find() error { return unsupported() }

// Start fails on Windows.
func (*Sandbox) Start(Plan) (*Box, error) { return nil, unsupported() }

// Close does nothing on Windows.
func (*Box) Close() {}

// Run fails on Windows.
func (*Box) Run(context.Context, Cmd) (int, error) { return 0, unsupported() }

// Listen fails on Windows.
func (*Box) Listen(context.Context) (net.Listener, error) { return nil, unsupported() }

// ReadFile fails on Windows.
func (*Box) ReadFile(context.Context, string, ...string) ([]byte, error) { return nil, unsupported() }

// Call fails on Windows.
func (*Box) Call(context.Context, []byte) ([]byte, error) { return nil, unsupported() }

// Provide does nothing on Windows.
func Provide(string, func([]byte) []byte) {}

// Unreadable refuses every file on Windows.
func Unreadable(string, []string) string { return unsupported().Error() }
