package rvtools

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/ballast/ballast/cluster"
)

// maxUnpackedBytes is about twice what all the sheets of the largest vCenter unpack to.
const maxUnpackedBytes = 2 << 30

// ReadWorkbook reads an .xlsx export, and returns its cluster and any warnings. The name is for
// messages.
func ReadWorkbook(name string, r io.Reader, opts Options) (*cluster.Cluster, []string, error) {
	file, err := openWorkbook(r)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: cannot be read as an .xlsx workbook: %w", name, err)
	}
	defer func() { _ = file.Close() }()
	return read(name, workbook{name, file}, opts)
}

func openWorkbook(r io.Reader) (*excelize.File, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, errTooLarge
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	// The library has this limit too, but meets it only after unpacking that much.
	left := uint64(maxUnpackedBytes)
	for _, part := range archive.File {
		if part.UncompressedSize64 > left {
			return nil, fmt.Errorf("it unpacks to more than the limit of %d GiB", maxUnpackedBytes>>30)
		}
		left -= part.UncompressedSize64
	}
	return excelize.OpenReader(bytes.NewReader(data), excelize.Options{RawCellValue: true})
}

type workbook struct {
	name string
	file *excelize.File
}

func (w workbook) load(l *layout) (*sheet, error) {
	tabs := slices.DeleteFunc(w.file.GetSheetList(), func(tab string) bool { return !l.isNamed(tab) })
	if len(tabs) == 0 {
		return nil, nil
	}
	// Beside vInfo, a tab such as "vInfo (2)" is someone's working copy.
	exact := slices.IndexFunc(tabs, func(tab string) bool { return strings.TrimPrefix(fold(tab), "tab") == fold(l.name) })
	if exact < 0 && len(tabs) > 1 {
		return nil, fmt.Errorf("%s: both %q and %q could be the %s sheet", w.name, tabs[0], tabs[1], l.name)
	}
	from := origin{w.name, tabs[max(exact, 0)]}
	return readSheet(l, from, w.records(from))
}

func (w workbook) records(from origin) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		rows, err := w.file.Rows(from.tab)
		if err != nil {
			yield(record{}, fmt.Errorf("%s: %w", from, err))
			return
		}
		defer func() { _ = rows.Close() }()
		for number := 1; err == nil && rows.Next(); number++ {
			var cells []string
			if cells, err = rows.Columns(); err == nil && !yield(record{number, cells}, nil) {
				return
			}
		}
		if err = cmp.Or(err, rows.Error()); err != nil {
			yield(record{}, fmt.Errorf("%s: %w", from, err))
		}
	}
}
