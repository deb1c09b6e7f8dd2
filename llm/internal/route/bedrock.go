package route

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/eventstream"
	"github.com/aws/smithy-go/logging"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/internal/wire"
)

// Bedrock routes requests to one AWS account.
type Bedrock struct {
	cloud.Bedrock
	config lazyValue[aws.Config]
}

// PrepareRequest sets the URL, framing and authorization of request for model on Bedrock.
func (b *Bedrock) PrepareRequest(ctx context.Context, request *wire.Request, model string) error {
	getenv := resolveGetenv(b.Getenv)
	request.APIKey = cmp.Or(request.APIKey, getenv("AWS_BEARER_TOKEN_BEDROCK"))
	region := cmp.Or(b.Region, getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"))
	usesSigV4 := request.APIKey == ""
	var awsCredentials aws.Credentials
	if usesSigV4 || region == "" && request.BaseURL == "" {
		err := runWithTimeout(ctx, "AWS", func(ctx context.Context) error {
			account, err := b.config.getOrLoad(func() (*aws.Config, error) { return loadAWSConfig(ctx, getenv, region) })
			if err != nil {
				return err
			}
			region = account.Region
			if usesSigV4 {
				awsCredentials, err = retrieveCredentials(ctx, account)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if usesSigV4 || request.BaseURL == "" {
		if err := validateRegion(region, "AWS_REGION"); err != nil {
			return err
		}
	}
	service := "bedrock"
	if b.Mantle {
		service = "bedrock-mantle"
		request.BaseURL = cmp.Or(request.BaseURL, "https://bedrock-mantle."+region+".api.aws/anthropic")
		request.Path = "/v1/messages"
	} else {
		request.BaseURL = cmp.Or(request.BaseURL, "https://bedrock-runtime."+region+".amazonaws.com")
		request.Path = "/model/" + url.QueryEscape(model) + "/invoke-with-response-stream"
		request.Framing = decodeEventStream
	}
	if usesSigV4 {
		request.Prepare = func(req *http.Request) error { return signRequest(req, request.Body, awsCredentials, service, region) }
	}
	return nil
}

// loadAWSConfig loads the AWS configuration from getenv. By default the SDK would read the
// process's environment instead of the run's.
func loadAWSConfig(ctx context.Context, getenv func(string) string, region string) (*aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(region),
		config.WithSharedConfigProfile(getenv("AWS_PROFILE")),
		config.WithLogger(logging.Nop{}),
	}
	if id := getenv("AWS_ACCESS_KEY_ID"); id != "" {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(id, getenv("AWS_SECRET_ACCESS_KEY"), getenv("AWS_SESSION_TOKEN"))))
	}
	if file := getenv("AWS_CONFIG_FILE"); file != "" {
		options = append(options, config.WithSharedConfigFiles([]string{file}))
	}
	if file := getenv("AWS_SHARED_CREDENTIALS_FILE"); file != "" {
		options = append(options, config.WithSharedCredentialsFiles([]string{file}))
	}
	if strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		options = append(options, config.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	}
	account, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, wire.Errorf(llm.Unauthenticated, "cannot load the AWS configuration: %v", err)
	}
	return &account, nil
}

func retrieveCredentials(ctx context.Context, account *aws.Config) (aws.Credentials, error) {
	awsCredentials, err := account.Credentials.Retrieve(ctx)
	if err != nil {
		return awsCredentials, wire.Errorf(llm.Unauthenticated,
			"no AWS credentials: set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE or AWS_ACCESS_KEY_ID (%v)", err)
	}
	return awsCredentials, nil
}

func signRequest(req *http.Request, body *wire.Body, awsCredentials aws.Credentials, service, region string) error {
	hash := sha256.New()
	_, _ = io.Copy(hash, body.Reader()) // Neither the reader nor the hash can fail.
	err := v4.NewSigner().SignHTTP(req.Context(), awsCredentials, req, hex.EncodeToString(hash.Sum(nil)), service, region, time.Now())
	if err != nil {
		return wire.Errorf(llm.Unauthenticated, "cannot sign the request: %v", err)
	}
	return nil
}

// decodeEventStream yields the payloads of Bedrock's binary event stream.
func decodeEventStream(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		decoder := eventstream.NewDecoder()
		for {
			frame, err := decoder.Decode(r, nil)
			if errors.Is(err, io.EOF) {
				return
			}
			var event []byte
			if err == nil {
				event, err = decodeFrame(frame)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(event) > 0 && !yield(event, nil) {
				return
			}
		}
	}
}

func decodeFrame(frame eventstream.Message) ([]byte, error) {
	getHeader := func(name string) string {
		if value := frame.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	switch getHeader(":message-type") {
	case "exception":
		return nil, wire.StreamError(frame.Payload, getHeader(":exception-type"))
	case "error":
		return nil, wire.StreamError([]byte(getHeader(":error-message")), getHeader(":error-code"))
	}
	var chunk struct{ Bytes []byte }
	err := wire.DecodeEvent(frame.Payload, &chunk)
	return chunk.Bytes, err
}
