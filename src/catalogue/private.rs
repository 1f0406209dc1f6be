//! The lists of a child that runs for one project or client, which only its owner sees.

use std::sync::Arc;

use super::shelf::Section;
use super::{Catalogue, Change, Kind, Listing, PerKind, Shelf};
use crate::router::View;

impl Catalogue {
    /// Takes what an instance's child has just listed. The changes are news to its owner alone.
    pub fn update_private(
        &mut self,
        instance: u64,
        server: &Arc<str>,
        listing: Arc<Listing>,
    ) -> Vec<Change> {
        let Some(shelf) = self.private_shelf(server, listing) else { return Vec::new() };
        let before = self.private.get(&instance).or(self.shelves.get(server));
        let differs = |kind: &Kind| {
            before.is_none_or(|it| it.sections[*kind].entries != shelf.sections[*kind].entries)
        };
        let changes =
            Kind::ALL.into_iter().filter(differs).map(|kind| (server.clone(), kind)).collect();
        self.private.insert(instance, shelf);
        self.forget_views_of(instance);
        changes
    }

    pub fn drop_private(&mut self, instance: u64) {
        if self.private.remove(&instance).is_some() {
            self.forget_views_of(instance);
        }
    }

    pub fn private_listing(&self, instance: u64) -> Option<&Arc<Listing>> {
        self.private.get(&instance)?.listing.as_ref()
    }

    /// The instances that have lists of their own.
    pub fn private_instances(&self) -> impl Iterator<Item = u64> {
        self.private.keys().copied()
    }

    /// Whether an instance's owner would see anything else without it.
    pub fn is_distinct(&self, instance: u64) -> bool {
        let own = self
            .private
            .get(&instance)
            .and_then(|it| Some((it.listing.as_ref()?, self.listing(&it.server.name)?)));
        own.is_some_and(|(own, shared)| own.items != shared.items)
    }

    /// A server's shelf as the view has it.
    pub(super) fn shelf_in(&self, view: &View, server: &str) -> Option<&Shelf> {
        self.private_shelves(view)
            .find(|it| *it.server.name == *server)
            .or_else(|| self.shelves.get(server))
    }

    pub(super) fn private_shelves(&self, view: &View) -> impl Iterator<Item = &Shelf> {
        view.instances.iter().filter_map(|instance| self.private.get(instance))
    }

    /// Applies changed settings or pins.
    pub(super) fn rebuild_private(&mut self) {
        for (instance, old) in std::mem::take(&mut self.private) {
            let shelf =
                old.listing.and_then(|listing| self.private_shelf(&old.server.name, listing));
            self.private.extend(shelf.map(|shelf| (instance, shelf)));
        }
        self.forget_views();
    }

    fn private_shelf(&mut self, server: &str, listing: Arc<Listing>) -> Option<Shelf> {
        let server = self.shelves.get(server)?.server.clone();
        let (none, max_name) = (super::Pins::default(), self.settings.config.limits.max_name);
        let pins = server.pin.then(|| self.pins.get(&server.name).unwrap_or(&none));
        let mut sections = PerKind::default();
        for kind in Kind::ALL {
            sections[kind] = Section::build(
                kind,
                &server,
                &listing.items[kind],
                pins,
                &mut self.names,
                max_name,
            );
        }
        Some(Shelf { server, listing: Some(listing), sections })
    }

    fn forget_views_of(&mut self, instance: u64) {
        self.rendered.retain(|(_, view), _| !view.instances.contains(&instance));
        self.searches.retain(|view, _| !view.instances.contains(&instance));
    }
}
