use serde::Deserialize;

use crate::recipe::{Values, to_values};
use crate::{Error, Learner, Method, Override, Recipe, Released, Result, Setup, Shapes, Situation, methods};

/// A [`Method`] with its types erased.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub name: &'static str,
    pub recipes: &'static str,
    pub files: &'static [&'static str],
    pub defaults: fn() -> Values,
    /// The values as the method's settings write them. Fails if they do not parse.
    pub reread: fn(&Values) -> serde_json::Result<Values>,
    pub scores_unseen_classes: fn(&Values) -> serde_json::Result<bool>,
    pub released: fn(&Shapes) -> Option<Released>,
    pub build: fn(&Values, &mut Setup) -> Result<Box<dyn Learner>>,
}

/// Methods by name. The default holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    entries: Vec<Entry>,
}

impl Default for Registry {
    fn default() -> Self {
        methods::register(Self { entries: Vec::new() })
    }
}

impl Registry {
    /// Adds a method, in place of any of the same name.
    pub fn with<M: Method>(mut self) -> Self {
        self.entries.retain(|entry| entry.name != M::NAME);
        self.entries.push(Entry {
            name: M::NAME,
            recipes: M::RECIPES,
            files: M::FILES,
            defaults: || to_values(&M::Settings::default()),
            reread: |values| Ok(to_values(&M::Settings::deserialize(values)?)),
            scores_unseen_classes: |values| Ok(M::scores_unseen_classes(&M::Settings::deserialize(values)?)),
            released: M::released,
            build: |values, setup| {
                let settings = M::Settings::deserialize(values).expect("a recipe's values have been checked");
                Ok(Box::new(M::new(settings, setup)?))
            },
        });
        self
    }

    /// The methods' names.
    pub fn names(&self) -> Vec<&'static str> {
        self.entries.iter().map(|entry| entry.name).collect()
    }

    /// The default recipe of `method` in `situation`, changed by `overrides` in order.
    pub fn recipe(&self, method: &str, situation: Situation, overrides: &[Override]) -> Result<Recipe> {
        Recipe::resolve(self.find(method)?, situation, overrides)
    }

    pub(crate) fn find(&self, name: &str) -> Result<Entry> {
        let found = self
            .entries
            .iter()
            .find(|entry| entry.name.eq_ignore_ascii_case(&name.replace('_', "-")) || entry.name == name);
        found.copied().ok_or_else(|| Error::UnknownMethod { name: name.to_owned(), known: self.names() })
    }
}
