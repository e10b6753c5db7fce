package gateway

import (
	"bytes"
	"context"
	"io"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/muster-sched/muster/broker/internal/inflight"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// yamlFiles lets Apply and Plan take a file as `muster apply` does. All else is JSON.
type yamlFiles struct {
	*runtime.JSONPb
	// A file is parsed before the API's own limits see its call, and that is slow. So a token's files take turns.
	parsing *inflight.Limit
	// inForce returns the feature level.
	inForce func() uint32
}

func (y yamlFiles) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		request, takesFile := into.(*musterv1.ApplyRequest)
		if !takesFile {
			return y.JSONPb.NewDecoder(r).Decode(into)
		}
		return y.parse(r, request)
	})
}

func (y yamlFiles) parse(r io.Reader, request *musterv1.ApplyRequest) error {
	token := ""
	if body, isBounded := r.(*body); isBounded {
		token, request.Rerun = body.caller.GetName(), body.rerun
	}
	// The file is read before the wait, so that it does not block its connection.
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	// The library gives a decoder no context. The limit on uploads bounds the wait.
	return y.parsing.Do(context.Background(), token, func() error {
		file, err := document.Read("request", bytes.NewReader(text), federation.Check)
		if err != nil {
			return err
		}
		if y.inForce() >= level.GPUModels {
			file.NameModels()
		}
		request.Documents = file.Documents
		return nil
	})
}
