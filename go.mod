module github.com/ballast/ballast

go 1.26
