package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// help is what cobra prints for a command.
type help struct {
	about string
	// parts holds the lines under each heading, such as Flags.
	parts map[string][]string
}

var (
	heading = regexp.MustCompile(`^(Usage|Aliases|Examples|Available Commands|Flags|Global Flags):$`)
	flag    = regexp.MustCompile(`^ {2,6}(-.+?)  +(\S.*)$`)
)

func readHelp(program string, command []string) (help, error) {
	out, err := exec.Command(program, append(slices.Clone(command), "--help")...).Output()
	if err != nil {
		return help{}, fmt.Errorf("%s %s --help: %w", program, strings.Join(command, " "), err)
	}
	h, part := help{parts: map[string][]string{}}, ""
	for line := range strings.SplitSeq(string(out), "\n") {
		switch m := heading.FindStringSubmatch(line); {
		case m != nil:
			part = m[1]
		case part == "":
			h.about += line + "\n"
		case strings.HasPrefix(line, " "):
			h.parts[part] = append(h.parts[part], line)
		}
	}
	h.about = strings.TrimSpace(h.about)
	if len(h.parts["Usage"]) == 0 {
		return h, fmt.Errorf("%s %s --help has no Usage: part", program, strings.Join(command, " "))
	}
	return h, nil
}

// program writes one page for all of a program's commands.
func (p *page) program(path string) error {
	h, err := readHelp(path, nil)
	if err != nil {
		return err
	}
	name := filepath.Base(path)
	summary, _, _ := strings.Cut(h.about, ".\n")
	p.start(name, "1", strings.TrimPrefix(summary, name+" "))
	p.request("SH", "SYNOPSIS")
	p.verbatim(h.parts["Usage"])
	p.request("SH", "DESCRIPTION")
	p.text(h.about)
	p.request("SH", "OPTIONS")
	p.flags(h)
	p.request("SH", "COMMANDS")
	if err := p.commands(path, nil, h); err != nil {
		return err
	}
	p.request("SH", "SEE ALSO")
	pages := []string{"okenode(1)", "okenode-config(5)", "kubectl-okenode(1)"}
	otherPages := slices.DeleteFunc(pages, func(page string) bool { return page == name+"(1)" })
	p.text(strings.Join(otherPages, ", "))
	return nil
}

func (p *page) commands(path string, parent []string, of help) error {
	for _, line := range of.parts["Available Commands"] {
		name, summary, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "help" || name == "completion" {
			continue
		}
		command := append(slices.Clone(parent), name)
		h, err := readHelp(path, command)
		if err != nil {
			return err
		}
		p.request("SS", strings.TrimSpace(h.parts["Usage"][0]))
		if summary = strings.TrimSpace(summary); !strings.HasPrefix(h.about, summary) {
			p.text(summary + ".\n\n")
		}
		p.text(h.about)
		if examples := h.parts["Examples"]; examples != nil {
			p.request("PP")
			p.verbatim(examples)
		}
		p.flags(h)
		if err := p.commands(path, command, h); err != nil {
			return err
		}
	}
	return nil
}

func (p *page) flags(h help) {
	for _, line := range h.parts["Flags"] {
		match := flag.FindStringSubmatch(line)
		if match == nil {
			p.text(line) // the previous flag's description continues
			continue
		}
		if name, description := match[1], match[2]; name != "-h, --help" {
			p.item(name, description)
		}
	}
}

// verbatim keeps each line on its own, but lets a long one wrap.
func (p *page) verbatim(lines []string) {
	p.request("RS")
	for _, line := range lines {
		p.text(line)
		p.request("br")
	}
	p.request("RE")
}
