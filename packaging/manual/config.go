package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
)

// schema is as much of a JSON schema as the page shows.
type schema struct {
	Description string
	Properties  map[string]schema
	Items       *schema
}

func (p *page) config(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var root schema
	if err := json.Unmarshal(data, &root); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	p.start("okenode-config", "5", "the config file of okenode")
	p.request("SH", "SYNOPSIS")
	p.text("/etc/okenode/config.yaml")
	p.request("SH", "DESCRIPTION")
	p.text(root.Description)
	p.request("SH", "KEYS")
	p.keys("", root)
	p.request("SH", "FILES")
	p.item("/usr/share/okenode/example-config.yaml", "An example.")
	p.item("/usr/share/okenode/config.schema.json", "The JSON schema, for editors.")
	p.request("SH", "SEE ALSO")
	p.text("okenode(1)")
	return nil
}

func (p *page) keys(prefix string, section schema) {
	for _, name := range slices.Sorted(maps.Keys(section.Properties)) {
		key := section.Properties[name]
		if key.Description != "" {
			p.item(prefix+name, key.Description)
		}
		if key.Items != nil {
			p.keys(prefix+name+"[].", *key.Items)
		} else {
			p.keys(prefix+name+".", key)
		}
	}
}
