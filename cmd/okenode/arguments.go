package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// noArguments says which flag a stray argument may belong to. cobra would call it an unknown command.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if isPastedBootstrap(args) {
		return errors.New("leave out the words `oke bootstrap`, and give only its flags")
	}
	hint := "name a config with --config FILE"
	if cmd.Flag("root") != nil {
		hint += ", or a bundle with --root DIR"
	}
	return fmt.Errorf("%s takes no argument such as %.80q; %s", cmd.Name(), args[0], hint)
}

func isPastedBootstrap(args []string) bool { return slices.Contains(args, "bootstrap") }

// explainFlag is for the flag of Oracle's scripts that okenode has under another name.
func explainFlag(cmd *cobra.Command, err error) error {
	if strings.HasSuffix(err.Error(), " --cluster-dns") && cmd.Flag("kubelet-extra-args") != nil {
		return fmt.Errorf("%w; write --kubelet-extra-args '--cluster-dns=IP'", err)
	}
	return err
}
