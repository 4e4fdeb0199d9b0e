package evidence

import (
	"bytes"
	"encoding/json"
)

// Secrets are credentials that must not be stored or shown.
type Secrets [][]byte

// shortest keeps a placeholder such as "x" or "dummy", which local model
// servers take for a key, from being cut out of ordinary words.
const shortest = 12

// Add returns s with more secrets.
func (s Secrets) Add(values ...string) Secrets {
	for _, v := range values {
		if len(v) >= shortest {
			s = append(s[:len(s):len(s)], []byte(v))
		}
	}
	return s
}

// Redact replaces every secret. It returns data itself if there is none.
func (s Secrets) Redact(data []byte) []byte {
	for _, secret := range s {
		if bytes.Contains(data, secret) {
			data = bytes.ReplaceAll(data, secret, []byte("[redacted]"))
		}
	}
	return data
}

// pending returns how many bytes at the end of data could begin a secret.
func (s Secrets) pending(data []byte) (longest int) {
	for _, secret := range s {
		for n := min(len(secret)-1, len(data)); n > longest; n-- {
			if bytes.HasSuffix(data, secret[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// Redacted returns v with every secret in its JSON form replaced.
func Redacted[T any](s Secrets, v T) (T, error) {
	if len(s) == 0 {
		return v, nil
	}
	data, err := encode(v, "")
	clean := s.Redact(data)
	if err != nil || bytes.Equal(clean, data) {
		return v, err
	}
	var redacted T
	return redacted, json.Unmarshal(clean, &redacted)
}
