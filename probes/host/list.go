package host

// List is a setting in which an empty list differs from none, which means the default.
type List []string

// IsZero keeps an empty list in the config when that is written out.
func (l List) IsZero() bool { return l == nil }
