package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// format is the version of all that a Store keeps. It is stored in the directory, and is the first byte of every entry
// and snapshot. In an entry, each command then follows its length. In a snapshot, the machine's own bytes follow.
const format = 1

const lengthBytes = 4

var errCutShort = errors.New("it is cut short")

func checkFormat(data []byte) error {
	switch {
	case len(data) == 0:
		return errCutShort
	case data[0] != format:
		return fmt.Errorf("it has format %d, and this version of Muster reads only format %d; run the version that wrote it, or a later one", data[0], format)
	}
	return nil
}

func appendCommand(entry, command []byte) []byte {
	return append(binary.BigEndian.AppendUint32(entry, uint32(len(command))), command...)
}

func commandsOf(entry []byte) (commands [][]byte, err error) {
	if err := checkFormat(entry); err != nil {
		return nil, err
	}
	for rest := entry[1:]; len(rest) > 0; {
		if len(rest) < lengthBytes {
			return nil, errCutShort
		}
		end := lengthBytes + int(binary.BigEndian.Uint32(rest))
		if end > len(rest) {
			return nil, errCutShort
		}
		commands, rest = append(commands, rest[lengthBytes:end]), rest[end:]
	}
	return commands, nil
}
