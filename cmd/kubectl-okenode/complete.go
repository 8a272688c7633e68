package main

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/fleet"
)

const completionTimeout = 5 * time.Second

// plainWord keeps a Node's text from a shell's completion script, which may expand it.
var plainWord = regexp.MustCompile(`^\w[\w.-]*$`)

func (c *cli) addCompletions(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.ValidArgsFunction = c.completeArgs
	}
	// These fail only for a flag that does not exist.
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	_ = root.RegisterFlagCompletionFunc("context", c.completeContexts)
}

func (c *cli) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.kube.ToRawKubeConfigLoader().RawConfig() // a shell has no place for an error
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completeArgs offers the machines' names, or their MIG layouts for the first argument of mig.
func (c *cli) completeArgs(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	_, nodes, err := c.connect(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var words []string
	for _, m := range nodes.Machines() {
		if cmd.Name() == "mig" && len(args) == 0 {
			words = append(words, fleet.Layouts(m)...)
		} else {
			words = append(words, m.Name, m.Host())
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || !plainWord.MatchString(word)
	})
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}
