// Package text reads what people write and makes what agents write safe to show.
package text

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file as an editor shows it: by its byte order mark, if it
// has one, and with "\n" ending its lines.
func Decode(data []byte) string {
	// Neither transformer fails: bad UTF-16 becomes U+FFFD.
	data, _, _ = transform.Bytes(textunicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// Suggest returns ` (did you mean "x"?)` for the known word that is nearest to
// word, or "" if none is near.
func Suggest[S ~string](word string, known []S) string {
	if len(word) > 200 {
		return ""
	}
	best, limit := "", 2+min(len(word)/4, 1)
	for _, k := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(string(k))); d < limit {
			best, limit = string(k), d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

// Printable escapes what a terminal or the test runner would act on: control
// characters other than newline and tab, direction overrides and invalid UTF-8.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == '\n' || r == '\t':
			b.WriteRune(r)
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r), r == utf8.RuneError && n == 1:
			quoted := strconv.QuoteToASCII(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		default:
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

// Head returns the start of s, cut to about n bytes.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n], "") + "…"
}

// Tail returns the end of s, cut to about n bytes.
func Tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return "…" + strings.ToValidUTF8(s[len(s)-n:], "")
}

// Quote sets s off as a block below a message, so that it cannot be taken for
// the message.
func Quote(s string) string {
	return "\n| " + strings.ReplaceAll(strings.TrimRight(s, "\n"), "\n", "\n| ")
}

// List joins the first few items and counts the rest.
func List(items []string, sep string) string {
	const shown = 10
	if len(items) <= shown {
		return strings.Join(items, sep)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:shown], sep), sep, len(items)-shown)
}

// Keys returns the names in a map, in order.
func Keys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// Mentions reports whether name occurs in s, and not as part of a longer name.
func Mentions(s, name string) bool {
	for from := 0; name != ""; {
		i := strings.Index(s[from:], name)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(name)
		if (start == 0 || !inName(s[start-1])) && (end == len(s) || !inName(s[end]) || !inName(s[end-1])) {
			return true
		}
		from = start + 1
	}
	return false
}

func inName(c byte) bool {
	return c == '-' || c == '_' || c == '.' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}
