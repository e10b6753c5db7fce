package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

// jsonFiles lets the documents of Apply and Plan have numbers for quantities, which protobuf has as text.
type jsonFiles struct{ *runtime.JSONPb }

func (j jsonFiles) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		if _, takesFile := into.(*musterv1.ApplyRequest); !takesFile {
			return j.JSONPb.NewDecoder(r).Decode(into)
		}
		text, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		return j.JSONPb.NewDecoder(bytes.NewReader(quoteQuantities(text))).Decode(into)
	})
}

// An object is one that quoteQuantities is in the middle of. A list is one that has no keys.
type object struct {
	isList, hasQuantities bool
	// key is that of the value which comes next, or nil if a key does.
	key *string
}

// quoteQuantities puts quotes around the numbers in maps of quantities, each as it was written. It leaves text that is no JSON to the
// decoder's messages.
func quoteQuantities(text []byte) (quoted []byte) {
	decoder, copied := json.NewDecoder(bytes.NewReader(text)), 0
	decoder.UseNumber()
	open := []object{{isList: true}}
	for {
		token, err := decoder.Token()
		if err != nil {
			return append(quoted, text[copied:]...)
		}
		in, key := &open[len(open)-1], ""
		if name, isText := token.(string); isText && !in.isList && in.key == nil {
			in.key = &name
			continue
		}
		if in.key != nil {
			key, in.key = *in.key, nil
		}
		switch number, isNumber := token.(json.Number); {
		case isNumber && in.hasQuantities:
			end := int(decoder.InputOffset())
			quoted = append(append(quoted, text[copied:end-len(number)]...), `"`+number+`"`...)
			copied = end
		case token == json.Delim('{') || token == json.Delim('['):
			isList := token == json.Delim('[')
			open = append(open, object{isList: isList, hasQuantities: !isList && document.HoldsQuantities(strings.ReplaceAll(key, "_", ""))})
		case token == json.Delim('}') || token == json.Delim(']'):
			open = open[:len(open)-1]
		}
	}
}
