package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"okenode/probes/result"
)

// Value is a key as it takes effect.
type Value struct{ Key, Text, Source string }

// Values lists the keys that have a value, without secrets.
func (c *Config) Values() []Value {
	var values []Value
	c.Redacted().eachKey(func(key string, f field) {
		if !f.value.IsZero() && key != "apiVersion" {
			text := strings.TrimPrefix(fmt.Sprint(reflect.Indirect(f.value)), "map")
			values = append(values, Value{key, text, result.Redact(cmp.Or(c.Sources[key], c.collector.File))})
		}
	})
	return values
}

// Redacted returns a copy that can be shown. It lacks arguments, and the secrets in extra flags and URLs.
func (c *Config) Redacted() *Config {
	shown := c.WithoutArguments(result.Hidden)
	shown.Bootstrap.KubeletExtraArgs = result.RedactFlags(c.Bootstrap.KubeletExtraArgs)
	shown.Bootstrap.CrioExtraArgs = result.RedactFlags(c.Bootstrap.CrioExtraArgs)
	shown.eachKey(func(_ string, f field) {
		switch {
		case f.value.Kind() == reflect.String:
			f.value.SetString(result.Redact(f.value.String()))
		case f.value.Kind() == reflect.Slice && f.value.Len() > 0:
			items := make([]string, f.value.Len())
			for i := range items {
				items[i] = result.Redact(f.value.Index(i).String())
			}
			f.value.Set(reflect.ValueOf(items).Convert(f.value.Type()))
		}
	})
	return shown
}

// WithoutArguments returns a copy with a placeholder for each argument of a hook or a site check,
// since any of them could be a secret.
func (c *Config) WithoutArguments(placeholder string) *Config {
	masked := *c
	masked.Hooks.BeforeJoin = slices.Clone(c.Hooks.BeforeJoin)
	masked.Hooks.AfterJoin = slices.Clone(c.Hooks.AfterJoin)
	masked.Checks.Health.Site = slices.Clone(c.Checks.Health.Site)
	masked.eachKey(func(_ string, f field) {
		if f.name != "command" {
			return
		}
		command := slices.Clone(f.value.Interface().([]string))
		for i := 1; i < len(command); i++ {
			command[i] = placeholder
		}
		f.value.Set(reflect.ValueOf(command))
	})
	return &masked
}
