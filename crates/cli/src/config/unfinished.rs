//! Signs that a subscription is not finished. Rows that it copies unmasked cannot be taken back.

use super::{Config, ConfigError, Subscription, mapping};

impl Config {
    pub(crate) fn refuse_draft(&self, name: &str) -> Result<(), ConfigError> {
        self.subscription(name)?.mapping.map_or(Ok(()), |path| mapping::refuse_draft(&path, &self.resolver))
    }

    /// For a subscription that has just been saved.
    pub(crate) fn refuse_forgotten_mapping(&self, name: &str) -> Result<(), ConfigError> {
        let new = self.subscription(name)?;
        let Some(other) = new.mapping.is_none().then(|| self.masking_neighbour(&new)).flatten() else { return Ok(()) };
        let cause = format!(
            "the new subscription \"{name}\" has no mapping, and would get all that \"{other}\" masks or filters"
        );
        Err(ConfigError::new(cause).help(
            "add its `mapping`, in which `unlisted = \"copy\"` copies everything; or send SIGHUP to start it as it is",
        ))
    }

    /// A mapping that this process cannot read, as for want of its secret, may mask too.
    fn masking_neighbour(&self, new: &Subscription) -> Option<String> {
        let others = self.subscription_names().filter_map(|name| self.subscription(name).ok());
        let mut others = others.filter(|other| other.publication == new.publication);
        others.find(|other| self.mapping(other).ok().is_none_or(|it| it.hides_anything())).map(|other| other.name)
    }
}
