package gateway

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	maxAttempts = 5
	firstWait   = 500 * time.Millisecond // doubled each time, unless the service names a wait
	maxWait     = 2 * time.Minute
)

// What the vendors say, whatever the status.
var (
	noCredit   = regexp.MustCompile(`HTTP 402|insufficient_quota|usage_limit_(reached|exceeded)|usage_not_included|spend_limit_exceeded|credit.balance|API usage limits`)
	noModel    = regexp.MustCompile(`^HTTP 40[34]|model_not_found|model is not supported when using Codex`)
	hookDenied = regexp.MustCompile(`inference_hook_denied`) // a 403 for one request
	declined   = regexp.MustCompile(`(cyber|bio)_policy|policy_violation|content_filter`)
)

func passing(a Attempt) bool {
	return !noCredit.MatchString(a.Fault) && (a.Status == 0 || a.Status >= 500 ||
		a.Status == http.StatusRequestTimeout || a.Status == http.StatusConflict || a.Status == http.StatusTooManyRequests)
}

func retryAfter(resp *http.Response, a Attempt, n int) (wait time.Duration, retry bool) {
	wait, retry = firstWait<<(n-1)+rand.N(firstWait/2), passing(a)
	if resp != nil {
		after := resp.Header.Get("Retry-After")
		if ms, err := strconv.ParseFloat(resp.Header.Get("Retry-After-Ms"), 64); err == nil {
			wait = time.Duration(min(ms, 1e9) * float64(time.Millisecond))
		} else if seconds, err := strconv.ParseFloat(after, 64); err == nil {
			wait = time.Duration(min(seconds, 1e6) * float64(time.Second))
		} else if date, err := http.ParseTime(after); err == nil {
			wait = time.Until(date)
		}
		retry = retry && resp.Header.Get("X-Should-Retry") != "false"
	}
	return wait, retry && n < maxAttempts && wait <= maxWait
}

// failure returns nil for a fault that is the CLI's to deal with, such as a cut
// stream, a prompt that is too long, or a model that the agent chose for a subagent.
func (x *exchange) failure(a Attempt, attempts int) *Failure {
	service := x.upstream.URL.Host
	switch {
	case a.Class == Free:
	case a.Status == http.StatusUnauthorized:
		return &Failure{Message: fmt.Sprintf("%s refused the credentials: %s", service, a.Fault), Lasting: true}
	case noCredit.MatchString(a.Fault):
		return &Failure{Message: fmt.Sprintf("the account at %s has no credit left: %s", service, a.Fault), Lasting: true}
	case passing(a):
		return &Failure{Message: fmt.Sprintf("%s still failed at attempt %d: %s", service, attempts, a.Fault)}
	case a.Class != Main:
	case declined.MatchString(a.Fault):
		return &Failure{Message: "the model declined: " + a.Fault, Refusal: true}
	case noModel.MatchString(a.Fault) && !hookDenied.MatchString(a.Fault):
		return &Failure{Message: fmt.Sprintf("%s does not serve the model %q to this key: %s", service, a.Model, a.Fault), Lasting: true}
	}
	return nil
}
