package text

import (
	"encoding/json"
	"fmt"
	"strings"
)

// UniqueKeys reports the first key that an object in a valid JSON text has
// twice, and where. Two keys are the same if fold makes them so.
func UniqueKeys(doc string, fold func(string) string) (offset int, err error) {
	dec := json.NewDecoder(strings.NewReader(doc))
	dec.UseNumber() // no number is out of range
	err = uniqueKeys(dec, fold)
	return int(dec.InputOffset()), err
}

func uniqueKeys(dec *json.Decoder, fold func(string) string) error {
	first, err := dec.Token()
	if _, nests := first.(json.Delim); !nests {
		return err
	}
	seen := map[string]bool{}
	for dec.More() {
		if first == json.Delim('{') {
			token, err := dec.Token()
			if err != nil {
				return err
			}
			key, _ := token.(string)
			if seen[fold(key)] {
				return fmt.Errorf("the key %q is given twice", Head(key, 200))
			}
			seen[fold(key)] = true
		}
		if err := uniqueKeys(dec, fold); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}
