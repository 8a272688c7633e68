package main

import (
	"cmp"
	"errors"
	"os"

	"okenode/probes/result"
)

var errNotRoot = errors.New("only root can do that; run it with sudo")

const maxUserName = 40

// operator returns who runs the command, for the record.
func operator() string {
	return result.Plain(cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), "root"), maxUserName)
}
