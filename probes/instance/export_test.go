package instance

// ServiceURL is for the tests, which are outside the package since the stand-in machine imports it.
var ServiceURL = serviceURL
