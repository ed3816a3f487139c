//! AWS credentials from the environment, as EKS, ECS and EC2 give them. The variables are those of AWS's own tools.

use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body};

use crate::http;

const CONTAINER_ADDRESS: &str = "http://169.254.170.2";
const INSTANCE_ADDRESS: &str = "http://169.254.169.254";

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl Credentials {
    pub fn find(region: &str, instance_role: bool, environment: Environment<'_>) -> Result<Self, String> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let relative = || Some(format!("{CONTAINER_ADDRESS}{}", variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")?));
        if let Some((access_key_id, secret_access_key)) =
            variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"))
        {
            Ok(Self { access_key_id, secret_access_key, session_token: variable("AWS_SESSION_TOKEN") })
        } else if let Some((role, file)) = variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            let url = variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com"));
            Self::of_web_identity(&url, &role, &read(&file)?)
        } else if let Some(url) = relative().or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(|file| read(&file)).transpose()?;
            let token = token.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
            let request =
                token.iter().fold(direct().get(&url), |request, token| request.header("Authorization", token));
            Self::of_reply("the container's credentials endpoint", request.call(), "")
        } else if instance_role {
            Self::of_instance(&variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or(INSTANCE_ADDRESS.to_owned()))
        } else {
            Err("there are no AWS credentials; set `access_key_id` and `secret_access_key`, give the pod or task a role, \
                 or on EC2 set instance_role = true"
                .to_owned())
        }
    }

    /// The session's name stays the same, since MSK closes a connection whose principal changes.
    fn of_web_identity(url: &str, role: &str, token: &str) -> Result<Self, String> {
        let form = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", role),
            ("RoleSessionName", "walrace"),
            ("WebIdentityToken", token),
        ];
        let reply = http::agent(url).post(url).header("Accept", "application/json").send_form(form);
        Self::of_reply(
            "AWS STS",
            reply,
            "/AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials",
        )
    }

    fn of_instance(address: &str) -> Result<Self, String> {
        const SERVICE: &str = "the instance's metadata service";
        let text = |reply: Result<Response<Body>, ureq::Error>| match reply {
            Ok(reply) if reply.status() != 200 => {
                Err(format!("{SERVICE} answers with status {}; give the instance a role", reply.status()))
            }
            reply => reply
                .and_then(|mut it| it.body_mut().read_to_string())
                .map_err(|error| format!("{SERVICE} cannot be reached: {error}")),
        };
        let (agent, root) = (direct(), format!("{}/latest", address.trim_end_matches('/')));
        let token = text(
            agent.put(format!("{root}/api/token")).header("X-aws-ec2-metadata-token-ttl-seconds", "60").send_empty(),
        )?;
        let get = |role: &str| {
            agent
                .get(format!("{root}/meta-data/iam/security-credentials/{role}"))
                .header("X-aws-ec2-metadata-token", &token)
                .call()
        };
        Self::of_reply(SERVICE, get(text(get(""))?.trim()), "")
    }

    /// `within` is a JSON pointer.
    fn of_reply(service: &str, reply: Result<Response<Body>, ureq::Error>, within: &str) -> Result<Self, String> {
        let (status, reply) = http::json(reply).map_err(|error| format!("{service} cannot be reached: {error}"))?;
        let member = |name: &str| reply.pointer(&format!("{within}/{name}")).and_then(Value::as_str).map(str::to_owned);
        let (access_key_id, secret_access_key) =
            member("AccessKeyId").zip(member("SecretAccessKey")).ok_or_else(|| {
                format!("{service} answers with status {status} and no credentials; check the role and whom it trusts")
            })?;
        Ok(Self { access_key_id, secret_access_key, session_token: member("SessionToken").or_else(|| member("Token")) })
    }
}

/// A proxy cannot reach an address of this machine's own link, and must not see what that answers.
fn direct() -> Agent {
    http::config("https:").proxy(None).build().into()
}

fn read(path: &str) -> Result<String, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(text.trim().to_owned())
}
