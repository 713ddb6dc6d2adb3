//! The exporter's way to the network. Its own clients would bring an async runtime into every rank.

use std::sync::Mutex;
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use crate::lock;
use crate::trace::outlet::Failure;

#[derive(Debug)]
pub struct Client {
    agent: ureq::Agent,
    /// The exporter passes on neither the cause of a network error nor a partial success.
    failure: Mutex<Option<Failure>>,
}

impl Client {
    pub fn new(timeout: Duration) -> Client {
        let config =
            ureq::config::Config::builder().timeout_global(Some(timeout)).http_status_as_error(false);
        // A cluster's `http_proxy` leads out to the internet, and its collector is inside.
        // A redirect would turn the POST into a GET, whose success says nothing of the spans.
        Client { agent: config.proxy(None).max_redirects(0).build().into(), failure: Mutex::default() }
    }

    /// What went wrong with the last request, other than its status.
    pub fn take_failure(&self) -> Option<Failure> {
        lock(&self.failure).take()
    }

    fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (head, mut body) = self.agent.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The rest of a URL may hold a password.
        let (host, port) = (request.uri().host().unwrap_or_default(), request.uri().port_u16().unwrap_or(80));
        let address = format!("{host}:{port}");
        let response = self.exchange(request);
        *lock(&self.failure) = match &response {
            Ok(response) => rejection(response),
            Err(cause) => Some(format!("{address}: {cause}").into()),
        };
        Ok(response?)
    }
}

fn rejection(response: &Response<Bytes>) -> Option<Failure> {
    let body = response.status().is_success().then(|| &response.body()[..])?;
    let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
    let spans = usize::try_from(partial.rejected_spans).ok().filter(|&spans| spans > 0)?;
    Some(Failure { spans, cause: format!("it rejects some, saying {:?}", partial.error_message) })
}
