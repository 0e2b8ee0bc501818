package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// OS is the operating system's file system. What it creates is private to the user, since a data
// directory holds what ACLs hide.
type OS struct {
	// NoSync makes Sync and SyncDir do nothing.
	NoSync bool
}

// MkdirAll implements FS.
func (o OS) MkdirAll(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := o.MkdirAll(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return o.SyncDir(parent)
}

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Create implements FS.
func (o OS) Create(path string) (File, error) { return o.open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC) }

// Open implements FS.
func (o OS) Open(path string) (File, error) { return o.open(path, os.O_RDONLY) }

// Edit implements FS.
func (o OS) Edit(path string) (File, error) { return o.open(path, os.O_RDWR) }

func (o OS) open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f, o.NoSync}, nil
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements FS.
func (o OS) SyncDir(dir string) error {
	if o.NoSync || runtime.GOOS == "windows" { // which cannot sync a directory, and journals names itself
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	if err != nil {
		return nil, err
	}
	return lock, nil
}

type osFile struct {
	*os.File
	noSync bool
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Sync() error {
	if f.noSync {
		return nil
	}
	return syncData(f.File)
}
