package errand

// Version is the version number of this release.
const Version = "0.2.0"
