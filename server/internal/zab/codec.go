package zab

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed reports bytes that are not a valid encoding.
var ErrMalformed = errors.New("malformed encoding")

// decoder reads varints and length-prefixed bytes. After a failure every read returns zero.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) fail() { d.rest, d.failed = nil, true }

func (d *decoder) upTo(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > limit {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) uint64() uint64 { return d.upTo(math.MaxUint64) }
func (d *decoder) epoch() uint32  { return uint32(d.upTo(maxEpoch)) }
func (d *decoder) zxid() Zxid     { return Zxid(d.upTo(math.MaxInt64)) }
func (d *decoder) id() ID         { return ID(d.upTo(math.MaxInt64)) - 1 }
func (d *decoder) bool() bool     { return d.upTo(1) == 1 }

// bytes returns a slice of the input, not a copy.
func (d *decoder) bytes(limit uint64) []byte {
	n := d.upTo(limit)
	if n > uint64(len(d.rest)) {
		d.fail()
	}
	if n == 0 || d.failed {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) finish() error {
	if d.failed || len(d.rest) > 0 {
		return ErrMalformed
	}
	return nil
}

// maxEpoch keeps zxids positive, as clients expect.
const maxEpoch = math.MaxInt32

func appendUint[T ~uint8 | ~uint32 | ~uint64 | ~int | ~int64](b []byte, v T) []byte {
	return binary.AppendUvarint(b, uint64(v))
}

func appendID(b []byte, id ID) []byte { return appendUint(b, id+1) }

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendBytes[T []byte | string](b []byte, v T) []byte {
	return append(appendUint(b, len(v)), v...)
}

// minEntryBytes is the shortest encoding of an entry.
const minEntryBytes = 5

// AppendEntries encodes entries, for the log and for peers alike. Zxids and times are differences
// from the entry before, so an entry of a batch takes five or six bytes besides its data.
func AppendEntries(b []byte, entries []Entry) []byte {
	b = appendUint(b, len(entries))
	var zxid Zxid
	var time int64
	for i := range entries {
		e := &entries[i]
		b = appendUint(b, e.Zxid-zxid)
		b = appendUint(b, e.Time-time)
		b = appendID(b, e.Origin)
		b = appendUint(b, e.Kind)
		b = appendBytes(b, e.Data)
		zxid, time = e.Zxid, e.Time
	}
	return b
}

// DecodeEntries decodes what AppendEntries wrote at the start of b, and returns the bytes after it.
// The entries' Data points into b.
func DecodeEntries(b []byte) (entries []Entry, rest []byte, err error) {
	d := decoder{rest: b}
	entries = d.entries(math.MaxInt32)
	if d.failed {
		return nil, nil, ErrMalformed
	}
	return entries, d.rest, nil
}

func (d *decoder) entries(limit int) []Entry {
	count := d.upTo(uint64(min(limit, len(d.rest)/minEntryBytes)))
	if count == 0 {
		return nil
	}
	entries := make([]Entry, count)
	var zxid Zxid
	var time int64
	for i := range entries {
		zxid += d.zxid()
		time += int64(d.uint64())
		if zxid < 0 {
			d.fail()
		}
		entries[i] = Entry{
			Zxid: zxid, Time: time, Origin: d.id(),
			Kind: Kind(d.upTo(uint64(kindCount - 1))), Data: d.bytes(MaxEntryBytes),
		}
	}
	return entries
}
