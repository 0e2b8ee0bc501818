package zookeeper

import "encoding/binary"

// Where things are in the frames that a link edits.
const (
	handshakeZxidOffset = 8
	bodyOffset          = 12 // in a request, after its header
	// noWatchesSize is a setWatches with its zxid and three empty lists.
	noWatchesSize = bodyOffset + 8 + 3*4

	// go-zookeeper fills each setWatches to 128 KiB, so a smaller one is its last.
	minFullBatch = 120 << 10
)

// Write takes one whole frame.
func (l *link) Write(frame []byte) (int, error) {
	size := len(frame)
	if !l.greeted {
		l.greeted, l.since = true, l.session.seen.Load()
		binary.BigEndian.PutUint64(frame[handshakeZxidOffset:], uint64(l.since))
		err := l.handshake(frame)
		l.onHandshake(l, err)
		return size, err
	}
	op := binary.BigEndian.Uint32(frame[opOffset:])
	switch op {
	case opSetWatches:
		frame = l.editSetWatches(frame)
	case opCreate:
		l.creations.ask(frame)
	}
	// A failure is left for Read to report. Told of it here, go-zookeeper
	// answers the request twice, with an error that does not mean "unknown".
	if _, err := l.Conn.Write(frame); err != nil {
		_ = l.Close()
	} else if op == opSetWatches {
		l.becomeReady()
	}
	return size, nil
}

// editSetWatches asks for the changes since the session was last in contact.
func (l *link) editSetWatches(frame []byte) []byte {
	if l.first {
		// go-zookeeper looked for watches to restore so late that it found some set on this link.
		frame = frame[:noWatchesSize]
		clear(frame[bodyOffset:])
		binary.BigEndian.PutUint32(frame, noWatchesSize-lengthSize)
		return frame
	}
	binary.BigEndian.PutUint64(frame[bodyOffset:], uint64(l.since))
	if len(frame) < minFullBatch {
		l.lastBatch.Store(binary.BigEndian.Uint32(frame[xidOffset:]))
	}
	return frame
}
