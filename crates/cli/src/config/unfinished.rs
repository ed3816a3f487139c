//! Signs that a new subscription was saved before it was finished. Rows that it copies unmasked cannot be taken back.

use super::{Config, ConfigError, Subscription, mapping};

impl Config {
    pub(crate) fn require_finished(&self, name: &str) -> Result<(), ConfigError> {
        let new = self.subscription(name)?;
        let refusal = |why: String, remedy: &str| {
            let error = ConfigError::new(format!("the new subscription \"{name}\" {why}"));
            Err(error.help(format!("{remedy}; or send SIGHUP to start it as it is")))
        };
        match &new.mapping {
            Some(path) if mapping::is_draft(path, &self.resolver)? => {
                refusal("has a mapping that is a draft".to_owned(), "finish the mapping, and delete its `draft` line")
            }
            Some(_) => Ok(()),
            None => self.masking_neighbour(&new).map_or(Ok(()), |other| {
                refusal(
                    format!("has no mapping, and would get all that \"{other}\" masks or filters"),
                    "add its `mapping`, in which `unlisted = \"copy\"` copies everything",
                )
            }),
        }
    }

    /// A mapping that this process cannot read, as for want of its secret, may mask too.
    fn masking_neighbour(&self, new: &Subscription) -> Option<String> {
        let others = self.subscription_names().filter_map(|name| self.subscription(name).ok());
        let mut others = others.filter(|other| other.publication == new.publication);
        others.find(|other| self.mapping(other).ok().is_none_or(|it| it.hides_anything())).map(|other| other.name)
    }
}
