package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"
)

// mustMarshal is for messages that were themselves decoded or checked, so that failure is a broken invariant.
func mustMarshal(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("state: cannot encode %T: %v", m, err))
	}
	return data
}

// mustUnmarshal is for what mustMarshal made.
func mustUnmarshal[M proto.Message](data []byte, m M) M {
	if err := proto.Unmarshal(data, m); err != nil {
		panic(fmt.Sprintf("state: cannot decode %T: %v", m, err))
	}
	return m
}
