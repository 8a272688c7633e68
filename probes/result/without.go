package result

import (
	"fmt"
	"strings"
)

// Without returns the finding as unknown if it rests on questions that a bundle has no answer to.
// The message keeps what it was, as that is often right all the same.
func (f Finding) Without(unanswered []string, reason Reason) Finding {
	if len(unanswered) == 0 {
		return f
	}
	lacks := fmt.Sprintf("%q", unanswered[0])
	if more := len(unanswered) - 1; more > 0 {
		lacks += fmt.Sprintf(" and %d more", more)
	}
	guess := strings.TrimSuffix(strings.TrimSpace(string(f.State)+" "+f.Reason)+": "+f.Message, ": ")
	return Unknown.Because(reason, "the bundle has no answer to %s; without that, it looks %s", lacks, guess).Redacted()
}
