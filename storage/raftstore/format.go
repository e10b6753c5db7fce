package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/hashicorp/raft"
)

// format is the version of all that a Store keeps. It is stored in the directory, and is the first byte of every entry,
// snapshot and backup. In a snapshot, the machine's own bytes follow.
const format = 1

// An entry holds its format, a checksum of all that follows, the term of its proposer, and then each command after its
// length. These are the positions and sizes, in bytes.
const (
	checksumAt  = 1
	termAt      = 5
	commandsAt  = 13
	lengthBytes = 4
)

var (
	errCutShort = errors.New("it is cut short")
	errDamaged  = errors.New("it is damaged" + adviceOnDamage)
)

// checkFormat refuses data whose first byte is not the format.
func checkFormat(data []byte) error {
	if len(data) == 0 {
		return errCutShort
	}
	if data[0] != format {
		return fmt.Errorf("it has format %d, and this version of Muster reads only format %d; "+
			"run the version that wrote it, or a later one", data[0], format)
	}
	return nil
}

// readFormat reads one byte, which must be the format.
func readFormat(r io.Reader) error {
	head := make([]byte, 1)
	n, _ := io.ReadFull(r, head) // After any error there is no byte, and the data counts as cut short.
	return checkFormat(head[:n])
}

func encodeEntry(term uint64, commands [][]byte) []byte {
	entry := make([]byte, commandsAt)
	entry[0] = format
	binary.BigEndian.PutUint64(entry[termAt:], term)
	for _, command := range commands {
		entry = binary.BigEndian.AppendUint32(entry, uint32(len(command)))
		entry = append(entry, command...)
	}
	binary.BigEndian.PutUint32(entry[checksumAt:], crc32.ChecksumIEEE(entry[termAt:]))
	return entry
}

func decodeEntry(entry []byte) (term uint64, commands [][]byte, err error) {
	if err := checkFormat(entry); err != nil {
		return 0, nil, err
	}
	if len(entry) < commandsAt {
		return 0, nil, errDamaged
	}
	if binary.BigEndian.Uint32(entry[checksumAt:]) != crc32.ChecksumIEEE(entry[termAt:]) {
		return 0, nil, errDamaged
	}
	rest := entry[commandsAt:]
	for len(rest) > 0 {
		end := lengthBytes + int(binary.BigEndian.Uint32(rest))
		commands = append(commands, rest[lengthBytes:end])
		rest = rest[end:]
	}
	return binary.BigEndian.Uint64(entry[termAt:]), commands, nil
}

// recordChecksum returns what a disk keeps in the Extensions of Raft's record of an entry. Unlike the checksum within an
// entry, it also covers the fields that Raft adds, and the entries that are Raft's own.
func recordChecksum(entry *raft.Log) []byte {
	head := []byte{byte(entry.Type)}
	head = binary.BigEndian.AppendUint64(head, entry.Index)
	head = binary.BigEndian.AppendUint64(head, entry.Term)
	sum := crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, entry.Data)
	return binary.BigEndian.AppendUint32(nil, sum)
}

// checkEntry goes by the record's checksum if there is one, and otherwise by what the entry's proposer wrote.
func checkEntry(entry *raft.Log) error {
	if len(entry.Extensions) > 0 {
		if !bytes.Equal(entry.Extensions, recordChecksum(entry)) {
			return errDamaged
		}
		return nil
	}
	if entry.Type != raft.LogCommand {
		return nil
	}
	_, _, err := decodeEntry(entry.Data)
	return err
}
