package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ballast/ballast/internal/platform/rvtools"
)

// kind is one sort of source.
type kind struct {
	matches func(*input) bool
	read    func(*loader, *input) error
}

// The first bytes of a zip archive, such as an .xlsx, and of the container of older Office files.
const (
	zipMagic = "PK\x03\x04"
	oleMagic = "\xd0\xcf\x11\xe0"
)

// kinds lists the sorts of source. The first that matches is taken, and what matches none is a
// cluster file.
func kinds() []kind {
	return []kind{
		{hasScheme("proxmox"), refuse("Proxmox VE is not supported in this version; give a cluster file or an RVTools export")},
		{hasScheme("kubernetes"), refuse("Kubernetes is not supported in this version; give a cluster file or an RVTools export")},
		{isAddress, refuse("Ballast does not fetch addresses; give a file, a folder or - for standard input")},
		{isRVToolsFolder, (*loader).readRVToolsFolder},
		{isFolder, (*loader).readFolder},
		{isOldWorkbook, refuse("this is an .xls workbook or one with a password; save it as an unprotected .xlsx")},
		{named(".zip"), refuse("unpack the archive, and give the workbook or folder in it")},
		{isWorkbook, (*loader).readRVToolsWorkbook},
		{named(".csv", ".tsv"), refuse("one CSV file is not a whole RVTools export; give the folder that holds RVTools_tabvInfo.csv and RVTools_tabvHost.csv")},
	}
}

func hasScheme(scheme string) func(*input) bool {
	return func(in *input) bool { return in.scheme == scheme }
}

func named(extensions ...string) func(*input) bool {
	return func(in *input) bool { return in.hasExtension(extensions...) }
}

func isAddress(in *input) bool { return in.stream == nil && !in.folder }

func isFolder(in *input) bool { return in.folder }

func isRVToolsFolder(in *input) bool { return slices.ContainsFunc(in.files, rvtools.IsSheetFile) }

func isOldWorkbook(in *input) bool {
	return strings.HasPrefix(in.head, oleMagic) || in.hasExtension(".xls") && !isWorkbook(in)
}

func isWorkbook(in *input) bool {
	return strings.HasPrefix(in.head, zipMagic) || in.hasExtension(".xlsx", ".xlsm")
}

func refuse(why string) func(*loader, *input) error {
	return func(_ *loader, in *input) error { return fmt.Errorf("%s: %s", in.name, why) }
}
