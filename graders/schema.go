package graders

import (
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sevro-go/sevro/engine"
	"github.com/sevro-go/sevro/engine/text"
)

// Schema passes if a JSON text is valid under a JSON Schema, by default of draft
// 2020-12. A schema can refer to nothing outside itself.
func Schema(in Input, schema string) engine.Check {
	compiled, err := compileSchema(schema)
	if err != nil {
		err = fmt.Errorf("bad schema: %w", err)
	}
	c := check("schema", []string{in.name, schema}, err, func(e *engine.Evidence) engine.Result {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(document(e, in)))
		if err == nil {
			err = compiled.Validate(value)
		}
		if err != nil {
			_, problems, _ := strings.Cut(err.Error(), "\n")
			return Outcome(false, "%s does not fit the schema:%s", in.name, text.Quote(text.Head(problems, 2000)))
		}
		return Outcome(true, "%s fits the schema", in.name)
	})
	c.Name = "schema " + in.name
	return c
}

func compileSchema(schema string) (*jsonschema.Schema, error) {
	const location = "sevro:///schema.json"
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(text.Decode([]byte(schema))))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // for no scheme
	if err := compiler.AddResource(location, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}
