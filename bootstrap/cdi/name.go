package cdi

// StepName is the name of the cdi step.
const StepName = "cdi"
