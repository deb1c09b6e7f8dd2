// Package cloud configures the cloud platforms that host models. Credentials are loaded on the
// first request.
package cloud

// Bedrock configures Amazon Bedrock. If the endpoint's APIKey is set, it is sent as a bearer
// token; otherwise requests are signed with the AWS credential chain.
type Bedrock struct {
	// Region defaults to AWS_REGION, AWS_DEFAULT_REGION, then the AWS profile's.
	Region string
	// Mantle selects the bedrock-mantle endpoint, which serves the Messages API,
	// instead of bedrock-runtime.
	Mantle bool
	// Getenv reads the run's environment. It defaults to os.Getenv.
	Getenv func(string) string
}

// Vertex configures Google Vertex AI. If the endpoint's APIKey is set, it is sent as an access
// token; otherwise application default credentials are used.
type Vertex struct {
	// Project defaults to the project of the credentials.
	Project string
	// Region defaults to "global".
	Region string
	// Getenv reads the run's environment. It defaults to os.Getenv.
	Getenv func(string) string
}
