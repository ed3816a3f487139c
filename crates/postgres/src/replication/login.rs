//! Startup and authentication of a replication connection.

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;
use tokio_postgres::config::ChannelBinding;
use tokio_postgres::fallible_iterator::FallibleIterator;

use super::wire::Wire;
use crate::Error;
use crate::connect::{self, Login};

/// Returns the server's major version.
pub(super) async fn log_in(wire: &mut Wire, login: &Login<'_>, binding: Option<Vec<u8>>) -> Result<u32, Error> {
    let server = login.server;
    let mut parameters = vec![
        ("user", server.user.as_str()),
        ("database", &server.database),
        ("replication", "database"),
        ("application_name", login.application_name),
        ("client_encoding", "UTF8"),
    ];
    parameters.extend(server.options.as_deref().map(|options| ("options", options)));
    wire.send(|out| frontend::startup_message(parameters, out)).await?;
    authenticate(wire, login, binding).await?;

    let mut version = None;
    loop {
        match wire.receive().await? {
            Message::ParameterStatus(body) if body.name().is_ok_and(|name| name == "server_version") => {
                version = body.value().ok().map(str::to_owned);
            }
            Message::ParameterStatus(_) | Message::BackendKeyData(_) => {}
            Message::ReadyForQuery(_) => return connect::major_version(version.as_deref()),
            _ => return Err(out_of_turn()),
        }
    }
}

async fn authenticate(wire: &mut Wire, login: &Login<'_>, binding: Option<Vec<u8>>) -> Result<(), Error> {
    match wire.receive().await? {
        Message::AuthenticationSasl(offer) => scram(wire, login, &offer, binding).await?,
        // Before any password is sent, or an impostor could simply ask for a weaker method.
        _ if login.server.channel_binding == ChannelBinding::Require => return Err(Error::no_channel_binding()),
        Message::AuthenticationOk => return Ok(()),
        Message::AuthenticationCleartextPassword => {
            let password = password(login)?;
            wire.send(|out| frontend::password_message(password, out)).await?;
        }
        Message::AuthenticationMd5Password(body) => {
            let hash = md5_hash(login.server.user.as_bytes(), password(login)?, body.salt());
            wire.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
        }
        _ => return Err(unsupported_method()),
    }
    match wire.receive().await? {
        Message::AuthenticationOk => Ok(()),
        _ => Err(out_of_turn()),
    }
}

async fn scram(
    wire: &mut Wire,
    login: &Login<'_>,
    offer: &AuthenticationSaslBody,
    binding: Option<Vec<u8>>,
) -> Result<(), Error> {
    let offered: Vec<_> = offer.mechanisms().collect().map_err(Error::protocol)?;
    let policy = login.server.channel_binding;
    let (mechanism, binding) = match binding.filter(|_| policy != ChannelBinding::Disable) {
        Some(hash) if offered.contains(&SCRAM_SHA_256_PLUS) => {
            (SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash))
        }
        _ if policy == ChannelBinding::Require => return Err(Error::no_channel_binding()),
        _ if !offered.contains(&SCRAM_SHA_256) => return Err(unsupported_method()),
        // Saying that we could have bound lets the server notice if its offer was removed on the way.
        Some(_) => (SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
    };
    let failed = |error| Error::unusable(format!("the server failed SCRAM authentication: {error}"));
    let mut scram = ScramSha256::new(password(login)?, binding);
    wire.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
    let Message::AuthenticationSaslContinue(challenge) = wire.receive().await? else { return Err(out_of_turn()) };
    scram.update(challenge.data()).map_err(failed)?;
    wire.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    let Message::AuthenticationSaslFinal(proof) = wire.receive().await? else { return Err(out_of_turn()) };
    scram.finish(proof.data()).map_err(failed)
}

fn password<'a>(login: &'a Login<'_>) -> Result<&'a [u8], Error> {
    login.password.as_deref().ok_or_else(Error::no_password)
}

fn unsupported_method() -> Error {
    Error::unusable("the server's authentication method is not supported; use scram-sha-256 or cert in pg_hba.conf")
}

fn out_of_turn() -> Error {
    Error::protocol("a message came out of turn while logging in")
}
