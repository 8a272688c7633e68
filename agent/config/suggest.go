package config

import (
	"reflect"
	"strings"

	"okenode/probes/cluster"
	"okenode/probes/settings"
)

// otherNames are what Oracle's tools, and habit, call our keys. They are folded.
var otherNames = map[string]string{
	"apiserverhost":            cluster.EndpointKey,
	"apiserver":                cluster.EndpointKey,
	"server":                   cluster.EndpointKey,
	"host":                     cluster.EndpointKey,
	"cacert":                   cluster.CAKey,
	"clustercacert":            cluster.CAKey,
	"certificateauthoritydata": cluster.CAKey,
	"version":                  cluster.VersionKey,
	"k8sversion":               cluster.VersionKey,
}

// suggest returns the keys that an unknown name may stand for, and advice that names them.
// It searches the same section first, and then the others.
func suggest(sectionKey, name string, section reflect.Value) (keys []string, advice string) {
	var names []string
	for _, f := range fields(section) {
		names = append(names, f.name)
	}
	if near := settings.Nearest(name, names); near != "" {
		key := child(sectionKey, near)
		return []string{key}, "did you mean " + key + "?"
	}
	folded := settings.Fold(name)
	if key := otherNames[folded]; key != "" {
		return []string{key}, "did you mean " + key + "?"
	}
	new(Config).eachKey(func(key string, f field) {
		if settings.Fold(f.name) == folded {
			keys = append(keys, key)
		}
	})
	if len(keys) > 0 {
		return keys, "did you mean " + strings.Join(keys, " or ") + "? Check the indentation"
	}
	return nil, "the keys here are " + strings.Join(names, ", ")
}
