package gateway

import (
	"net/http"
	"net/url"
	"time"
)

// An Upstream is a model service.
type Upstream struct {
	Name string // one path element, such as "anthropic"
	Wire Wire
	URL  *url.URL

	// Credentials replace the agent's own. If nil, the agent's pass untouched.
	Credentials http.Header
	// Transport, if set, stands in for the network.
	Transport http.RoundTripper
	// Rewrite, if set, edits each request body.
	Rewrite func(body []byte) []byte
}

// A Wire is a vendor's protocol.
type Wire interface {
	// Accepts reports whether this is one of the vendor's model paths.
	Accepts(method, path string) bool
	// Request decodes a request. It may leave out texts whose key is seen.
	Request(path string, header http.Header, body []byte, seen func(key string) bool) (Request, error)
	// Reply adds to r the data of one streamed event, or a whole JSON reply.
	Reply(r *Reply, data []byte)
}

// A Class says on whose behalf a request is made.
type Class string

// The classes of request.
const (
	Main     Class = "main"
	Subagent Class = "subagent"
	Side     Class = "side" // billed, but no agent reads it: compaction, titles
	Free     Class = "free" // not answered by a model: counting tokens
)

// A Request is what an agent sent to a model.
type Request struct {
	Class  Class
	Agent  string // a subagent's identifier
	Model  string
	Effort string
	Web    bool // it offers one of the vendor's own web tools
	Texts  []Text
}

// A Via says how a text came to a model.
type Via string

// The ways a text comes to a model.
const (
	Preloaded  Via = "preloaded"  // in instructions or a prompt
	Listing    Via = "listing"    // the host's list of skills
	Result     Via = "read"       // as a tool's result
	SkillTool  Via = "skill-tool" // the host's tool for loading a skill
	Invocation Via = "explicit"   // the user named the skill
)

// A Text is one piece of a request that the model did not write itself.
type Text struct {
	Key   string `json:"-"` // the same whenever this piece is sent again
	Via   Via    `json:"via"`
	Skill string `json:"skill,omitempty"` // the folder of the skill that the host says this is
	Cause string `json:"cause,omitempty"` // the input of the tool call that it answers
	Text  string `json:"text"`
}

// A Reply is what a model service said about its answer.
type Reply struct {
	Model   string
	Tokens  Tokens
	Counted bool // Tokens are final
	Done    bool // the answer ended as the protocol says
	Error   string
}

// Tokens have the same meaning for every vendor.
type Tokens struct {
	Input      int64 `json:"input"`      // all of it, cached or not
	Cached     int64 `json:"cached"`     // the part of Input read from a cache
	CacheWrite int64 `json:"cacheWrite"` // the part of Input written to one
	Output     int64 `json:"output"`     // reasoning included
}

// Add returns the sum of t and u.
func (t Tokens) Add(u Tokens) Tokens {
	return Tokens{t.Input + u.Input, t.Cached + u.Cached, t.CacheWrite + u.CacheWrite, t.Output + u.Output}
}

// An Attempt is one try at one request.
type Attempt struct {
	Started    time.Time `json:"started"`
	DurationMS int64     `json:"durationMs"`
	Class      Class     `json:"class"`
	Agent      string    `json:"agent,omitempty"`
	Model      string    `json:"model,omitempty"`
	Effort     string    `json:"effort,omitempty"`
	Served     string    `json:"served,omitempty"` // the model that answered
	Status     int       `json:"status"`           // 0 if there was no answer
	Fault      string    `json:"fault,omitempty"`
	Tokens     Tokens    `json:"tokens"`
	Uncounted  bool      `json:"uncounted,omitempty"` // it may have cost more than Tokens
}

// A Witness follows the traffic of one turn. Its methods are called concurrently.
type Witness interface {
	// Seen reports whether a text with this key has been delivered.
	Seen(key string) bool
	// Admit returns why a request must not be sent, or nil.
	Admit(Request) error
	// Delivered reports a request that the service accepted, before the agent
	// has its answer. An error means that it could not be decoded.
	Delivered(r Request, err error)
	Attempted(Attempt)
	// Failed reports that the turn cannot go on.
	Failed(*Failure)
}

// A Failure is a model service's final refusal of a request.
type Failure struct {
	Message string
	Lasting bool // no other trial would fare better: a bad key, an unknown model
	Refusal bool // the model would not do the task, as it might say itself
}

func (f *Failure) Error() string { return f.Message }
