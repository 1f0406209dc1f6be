//! rmcp's OAuth client, on the server's own proxy and certificate settings.

use std::sync::Arc;

use axum::http;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadataResolution, InMemoryCredentialStore,
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy,
    OAuthHttpRequest,
};
use url::Url;

use crate::upstream::remote::{Target, read_at_most, send};

const MAX_BODY: usize = 1 << 20;

/// An OAuth client that has found the server's login service.
pub struct Discovered {
    pub manager: AuthorizationManager,
    pub service: AuthorizationMetadataResolution,
    /// Where the manager keeps its tokens.
    pub tokens: InMemoryCredentialStore,
}

pub async fn discover(target: &Target, challenge: Option<&str>) -> Result<Discovered, AuthError> {
    let client = target.client(true).await.map_err(|it| AuthError::InternalError(it.message))?;
    // A query may hold a key, and the resource's name is shown to the login service.
    let mut resource = target.url.clone();
    resource.set_query(None);
    let transport = Transport { client, server: resource.clone() };
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(resource, Arc::new(transport)).await?;
    let tokens = InMemoryCredentialStore::new();
    manager.set_credential_store(tokens.clone());
    let service = manager.resolve_metadata_from_challenge(challenge).await?;
    manager.set_metadata(service.metadata.clone());
    Ok(Discovered { manager, service, tokens })
}

/// Whether a server may send us, or the user's browser, to this address.
pub fn is_allowed(server: &Url, url: &Url) -> bool {
    (url.scheme() == "https" || url.scheme() == server.scheme())
        && OAuthAddressPolicy::new(server).allows_url(url)
}

/// An error with all its causes, which say more than it does.
pub fn explain(error: &AuthError) -> String {
    let first: &dyn std::error::Error = error;
    let chain = std::iter::successors(Some(first), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

struct Transport {
    client: reqwest::Client,
    server: Url,
}

impl OAuthHttpClient for Transport {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(asked.request)?;
            *request.timeout_mut() = asked.timeout;
            if !is_allowed(&self.server, request.url()) {
                return Err(format!("{} is no safe address for a login", request.url()).into());
            }
            let mut response = match asked.redirect_policy {
                OAuthHttpRedirectPolicy::Follow => send(&self.client, request).await?,
                _ => self.client.execute(request).await?,
            };
            let body = read_at_most(&mut response, MAX_BODY).await?;
            let mut answer = http::Response::new(body.ok_or("the answer is larger than 1 MiB")?);
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            Ok(answer)
        })
    }
}
