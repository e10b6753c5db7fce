package gateway

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// strictQuery refuses an unknown parameter. The library would ignore it, so that a misspelt filter selected everything.
type strictQuery struct{ runtime.DefaultQueryParser }

// The library has one parser for all muxes, so it is set once.
var _ = runtime.NewServeMux(runtime.SetQueryParameterParser(new(strictQuery)))

func (q *strictQuery) Parse(request proto.Message, values url.Values, inPath *utilities.DoubleArray) error {
	for key := range values {
		path, _, _ := strings.Cut(key, "[")
		message := request.ProtoReflect().Descriptor()
		for name := range strings.SplitSeq(path, ".") {
			var field protoreflect.FieldDescriptor
			if message != nil {
				field = cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByName(protoreflect.Name(name)))
			}
			if field == nil {
				return fmt.Errorf("%.64q is not a parameter of this call; /v1/openapi.json lists them", key)
			}
			message = field.Message()
		}
	}
	return q.DefaultQueryParser.Parse(request, values, inPath)
}
