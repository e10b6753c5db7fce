package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// format is the version of all that a Store keeps. It is stored in the directory, and is the first byte of every entry,
// snapshot and backup.
//
// In an entry there follow a checksum of the rest, the term of its proposer, and each command after its length. In a
// snapshot the machine's own bytes follow. Raft's record of an entry may have a seal for its Extensions.
const format = 1

const (
	sumAt, termAt, commandsAt = 1, 5, 13
	lengthBytes               = 4
)

var (
	errCutShort = errors.New("it is cut short")
	errDamaged  = errors.New("it is damaged" + adviceOnDamage)
)

func checkFormat(data []byte) error {
	switch {
	case len(data) == 0:
		return errCutShort
	case data[0] != format:
		return fmt.Errorf("it has format %d, and this version of Muster reads only format %d; run the version that wrote it, or a later one", data[0], format)
	}
	return nil
}

func encodeEntry(term uint64, commands [][]byte) []byte {
	entry := binary.BigEndian.AppendUint64([]byte{format, 0, 0, 0, 0}, term)
	for _, command := range commands {
		entry = append(binary.BigEndian.AppendUint32(entry, uint32(len(command))), command...)
	}
	binary.BigEndian.PutUint32(entry[sumAt:], crc32.ChecksumIEEE(entry[termAt:]))
	return entry
}

func decodeEntry(entry []byte) (term uint64, commands [][]byte, err error) {
	if err := checkFormat(entry); err != nil {
		return 0, nil, err
	}
	if len(entry) < commandsAt || binary.BigEndian.Uint32(entry[sumAt:]) != crc32.ChecksumIEEE(entry[termAt:]) {
		return 0, nil, errDamaged
	}
	for rest := entry[commandsAt:]; len(rest) > 0; {
		end := lengthBytes + int(binary.BigEndian.Uint32(rest))
		commands, rest = append(commands, rest[lengthBytes:end]), rest[end:]
	}
	return binary.BigEndian.Uint64(entry[termAt:]), commands, nil
}

// seal is a checksum that also covers what Raft adds to an entry, and the entries that are Raft's own.
func seal(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index), entry.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, entry.Data))
}

// checkEntry goes by the seal if there is one, and otherwise by what the entry's proposer wrote.
func checkEntry(entry *raft.Log) (err error) {
	switch {
	case len(entry.Extensions) == 0 && entry.Type == raft.LogCommand:
		_, _, err = decodeEntry(entry.Data)
	case len(entry.Extensions) > 0 && !bytes.Equal(entry.Extensions, seal(entry)):
		err = errDamaged
	}
	return err
}
