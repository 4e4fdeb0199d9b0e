package engine

import (
	"encoding/json"
	"time"

	"github.com/sevro-go/sevro/engine/gateway"
	"github.com/sevro-go/sevro/engine/internal/exposure"
)

// The files in a trial's evidence folder.
const (
	RecordFile     = "trial.json"
	transcriptFile = "transcript.jsonl"
	contextFile    = "context.jsonl"
	requestsFile   = "requests.jsonl"
	eventsFile     = "events.jsonl"
	stderrFile     = "stderr.txt"
	trafficFile    = "traffic.jsonl"
	stateFile      = "state.jsonl"
	setupFile      = "setup.txt"
	patchFile      = "changes.patch"
	keptWorkspace  = "workspace"
)

// A Record is the outcome of one trial, as stored in its trial.json.
type Record struct {
	Format   int    `json:"format"`
	Case     string `json:"case"`
	Trial    int    `json:"trial"`
	Route    string `json:"route"`
	Scripted bool   `json:"scripted"` // no model's result
	Version  string `json:"version,omitempty"`
	Sandbox  string `json:"sandbox"`
	ReplayOf string `json:"replayOf,omitempty"` // the run in which the agent did this

	Execution Execution `json:"execution"`
	Grading   Grading   `json:"grading"`
	Verdict   Verdict   `json:"verdict"`
	Cause     Cause     `json:"cause,omitempty"`
	Reason    string    `json:"reason,omitempty"` // where no check explains the verdict
	Policy    string    `json:"policy,omitempty"`
	// Unaided is the verdict without used-skill lines. A run with a baseline has it.
	Unaided Verdict `json:"verdictWithoutUsedSkill,omitempty"`

	Started    time.Time `json:"started"`
	DurationMS int64     `json:"durationMs"`

	Checks   []CheckRecord   `json:"checks"`
	Observed []CheckRecord   `json:"observed,omitempty"` // these decide nothing
	Metrics  []Metric        `json:"metrics,omitempty"`
	Turns    []Turn          `json:"turns"`
	Skills   []SkillEvidence `json:"skills,omitempty"`
	Usage    Usage           `json:"usage"` // the agent's

	Judge  *Judging `json:"judge,omitempty"`
	Review *Review  `json:"review,omitempty"`

	Instruments []Instrument `json:"instruments,omitempty"` // as requested

	Identity     Identity `json:"identity,omitzero"`
	Notes        []string `json:"notes,omitempty"`
	SharedCaches []string `json:"sharedCaches,omitempty"` // through which trials can affect each other
	Files        Digests  `json:"files"`                  // the SHA-256 of each other file of evidence
}

// A CheckRecord is the outcome of one check.
type CheckRecord struct {
	Name     string   `json:"name"`
	Status   Status   `json:"status"`
	At       string   `json:"at"` // the file and line that decided it
	Detail   string   `json:"detail"`
	Turn     int      `json:"turn"`
	Examined []Source `json:"examined,omitempty"`
	Graders  []string `json:"graders,omitempty"`  // that ran
	Replaced []string `json:"replaced,omitempty"` // those of Graders that the case replaced
	LeftOut  bool     `json:"leftOut,omitempty"`  // a line of it was not requested
	Votes    []bool   `json:"votes,omitempty"`    // the judge's
	Output   string   `json:"output,omitempty"`   // the file with its commands' output
}

// A Metric is a number that a case recorded.
type Metric struct {
	Name  string   `json:"name"`
	Value *float64 `json:"value"` // nil if it was not measured
	Unit  string   `json:"unit,omitempty"`
}

// A Turn is one prompt and what came of it.
type Turn struct {
	Prompt     string `json:"prompt"`
	Skill      string `json:"skill,omitempty"`      // explicitly invoked
	Dispatched bool   `json:"dispatched,omitempty"` // there is proof of that
	Answer     string `json:"answer"`
	DurationMS int64  `json:"durationMs"`
	Cause      Cause  `json:"cause,omitempty"` // if it did not complete
	Reason     string `json:"reason,omitempty"`
	Given      string `json:"given,omitempty"` // of a Go eval: a digest of the prompt and the set-up before it
	Head       string `json:"head,omitempty"`
	Usage      Usage  `json:"usage"`

	Served       []Served                   `json:"served,omitempty"` // to the main agent
	Calls        []Call                     `json:"calls,omitempty"`
	Applied      []Instrument               `json:"applied,omitempty"`      // as the host confirmed them
	Observations map[Source]json.RawMessage `json:"observations,omitempty"` // the host's own
	Gaps         map[Source]string          `json:"gaps,omitempty"`         // why each is partial or missing
}

// Served is a model that answered, and the effort that it was asked for.
type Served struct {
	Model  string `json:"model"`
	Effort string `json:"effort,omitempty"`
}

// A Call is one run of a stub or spy.
type Call struct {
	Name string   `json:"name"`
	Args []string `json:"args"`
}

// An Exposure says how much of a skill or file reached the model.
type Exposure = exposure.Level

// The exposures.
const (
	ExposureFull      = exposure.Full
	ExposurePartial   = exposure.Partial
	ExposureNone      = exposure.None
	ExposureAmbiguous = exposure.Ambiguous
	ExposureUnknown   = exposure.Unknown
)

// A Sighting is one arrival of a skill's text at an agent.
type Sighting = exposure.Sighting

// SkillEvidence says what became of one mounted skill.
type SkillEvidence struct {
	Name       string     `json:"name"`
	Advertised Advertised `json:"advertised"`
	Exposure   Exposure   `json:"exposure"`
	Complete   bool       `json:"complete"` // all model traffic was seen
	Sightings  []Sighting `json:"sightings,omitempty"`
}

// Advertised says how a host listed a skill for the model.
type Advertised string

// The ways a skill is advertised.
const (
	AdvertisedDescribed Advertised = "described"
	AdvertisedByName    Advertised = "name_only"
	AdvertisedNot       Advertised = "no"
	AdvertisedUnknown   Advertised = "unknown"
)

// Tokens have the same meaning on every host.
type Tokens = gateway.Tokens
