package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const cacheLayout = 1

// A cache holds documents rather than values, so that a newer program reads
// them with its own type, defaults and validators.
type cache struct {
	Layout    int                       `json:"version"`
	Path      string                    `json:"path"`
	IsDir     bool                      `json:"directory"`
	Documents map[string]cachedDocument `json:"documents"`
}

type cachedDocument struct {
	Data    []byte  `json:"data"`
	Format  Format  `json:"format"`
	Version Version `json:"version"`
}

// restore fills the entries from the cache file, if there is one.
func (f *follower[T, V]) restore() error {
	file := f.codec.cacheFile
	text, err := os.ReadFile(file)
	if file == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var c cache
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cache file %s: %w", file, err)
	case c.Layout != cacheLayout:
		return fmt.Errorf("cache file %s has layout %d, and this release reads %d", file, c.Layout, cacheLayout)
	case (source{c.Path, c.IsDir}) != f.source:
		return fmt.Errorf("cache file %s was written for %s; give each path its own", file, c.Path)
	}
	if len(c.Documents) == 0 && !f.isDir && f.codec.base != nil {
		f.take("", reading{}) // the defaults were in use
	}
	for name, doc := range c.Documents {
		f.take(name, reading{doc: Document(doc)})
	}
	if f.usable = f.isDir || f.entries[""].hasGood; !f.usable && f.entries[""].err != nil {
		err = fmt.Errorf("cache file %s: %w", file, f.entries[""].err)
		clear(f.entries)
	}
	return err
}

func (f *follower[T, V]) save() {
	if !f.usable {
		return // keep what the file has: an older program may still be able to use it
	}
	c := cache{Layout: cacheLayout, Path: f.path, IsDir: f.isDir, Documents: map[string]cachedDocument{}}
	for name, e := range f.entries {
		if e.good.Exists() {
			c.Documents[name] = cachedDocument(e.good)
		}
	}
	text, _ := json.Marshal(c)
	if err := replaceFile(f.codec.cacheFile, text); err != nil {
		f.cacheErr = fmt.Errorf("write cache file %s: %w", f.codec.cacheFile, err)
		f.client.Logger().Error("cannot write the cache file", "path", f.path, "error", err)
		return
	}
	f.unsaved, f.cacheErr = false, nil
}

// replaceFile leaves the old content or the new, whenever it is interrupted.
func replaceFile(file string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err = errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), file)
}
