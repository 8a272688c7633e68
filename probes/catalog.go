package probes

import (
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/site"
)

var anyCheck = result.Source{
	Name:    "any check",
	Summary: "Every check can give these reasons, besides its own.",
	Reasons: []result.Reason{
		result.ReasonNotYetRun,
		ReasonFirstRun,
		result.ReasonCheckOff,
		result.ReasonNotSupported,
		result.ReasonNotChecked,
		result.ReasonCannotProbe,
		result.ReasonCheckTimeout,
	},
}

// Catalog returns "any check", and then each check with its reasons in the order of the report.
// A site's own checks are there once, as site.NAME.
func Catalog() []result.Source {
	suite := suiteForListing(Settings{Health: Health{Site: []site.Check{{Name: "NAME", Subject: "runtime"}}}})
	sources := map[string]result.Source{}
	for _, g := range suite.groups {
		for _, member := range g.members {
			sources[member.Name] = member.Source
		}
	}
	catalog := []result.Source{anyCheck}
	for _, res := range suite.Results() {
		catalog = append(catalog, sources[res.Name])
	}
	return catalog
}

// Names lists the checks that the settings give.
func Names(settings Settings) []string {
	var names []string
	for _, res := range suiteForListing(settings).Results() {
		names = append(names, res.Name)
	}
	return names
}

// suiteForListing has no host, and must not be run.
func suiteForListing(settings Settings) *Suite {
	return New(nil, instance.Shape{}, instance.Instance{}, settings, nil)
}
