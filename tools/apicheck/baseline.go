package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"os"
	"slices"

	"golang.org/x/tools/go/gcexportdata"
)

// writeBaseline makes a zip archive of each public package's export data. It
// has no source positions or times, so it is the same on every machine.
func writeBaseline(file string, m module) error {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, path := range slices.Sorted(maps.Keys(m)) {
		if isInternal(path) {
			continue
		}
		entry, err := archive.Create(path)
		if err != nil {
			return err
		}
		if err := gcexportdata.Write(entry, nil, m[path]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(file, data.Bytes(), 0o644)
}

func readBaseline(file string) (module, error) {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	m, positions, imports := module{}, token.NewFileSet(), map[string]*types.Package{}
	for _, entry := range archive.File {
		data, err := entry.Open()
		if err != nil {
			return nil, err
		}
		m[entry.Name], err = gcexportdata.Read(data, positions, imports, entry.Name)
		data.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	return m, nil
}
