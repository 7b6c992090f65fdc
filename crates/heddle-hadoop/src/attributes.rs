//! `yarn nodeattributes`, and attributes as YARN's messages have them.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::format::Needs;
use heddle_core::request::Request;
use heddle_core::yarn::{AttributeEdit, AttributeVerb};
use heddle_core::{Attributes, Name};
use heddle_rm::Actor;
use heddle_yarn_proto as pb;

use crate::door::{Answer, Door};
use crate::encode::OWN_ATTRIBUTE;
use crate::exception;

impl Door {
    pub(crate) async fn map_attributes(
        &self,
        actor: &Actor,
        request: pb::NodesToAttributesMappingRequestProto,
    ) -> Answer<()> {
        let verb = match request.operation() {
            pb::AttributeMappingOperationTypeProto::Add => AttributeVerb::Add,
            pb::AttributeMappingOperationTypeProto::Remove => AttributeVerb::Remove,
            pb::AttributeMappingOperationTypeProto::Replace => AttributeVerb::Replace,
        };
        let hosts = request.node_to_attributes.iter();
        let hosts = hosts.map(|it| (it.node().into(), read(&it.node_attributes))).collect();
        let (edit, known_hosts_only) =
            (AttributeEdit { verb, hosts }, request.fail_on_unknown_nodes());
        let request = Request::MapAttributes { edit, known_hosts_only, needs: Needs };
        self.write(actor, request).await.map(drop)
    }

    pub(crate) async fn attributes(
        &self,
        actor: &Actor,
        _: (),
    ) -> Answer<pb::GetClusterNodeAttributesResponseProto> {
        let mut keys = BTreeSet::new();
        self.each_host(actor, &[], |_, attributes| keys.extend(attributes.into_keys())).await?;
        let infos = keys.iter().map(|key| pb::NodeAttributeInfoProto {
            attribute_key: write_key(key),
            attribute_type: pb::NodeAttributeTypeProto::String.into(),
        });
        Ok(pb::GetClusterNodeAttributesResponseProto { node_attributes: infos.collect() })
    }

    pub(crate) async fn attributes_of_hosts(
        &self,
        actor: &Actor,
        request: pb::GetNodesToAttributesRequestProto,
    ) -> Answer<pb::GetNodesToAttributesResponseProto> {
        let mut nodes_to_attributes = Vec::new();
        let add = |host: Name, attributes| {
            let (node, node_attributes) = (Some(host.into()), write(&attributes));
            nodes_to_attributes.push(pb::NodeToAttributesProto { node, node_attributes });
        };
        self.each_host(actor, &request.hostnames, add).await?;
        Ok(pb::GetNodesToAttributesResponseProto { nodes_to_attributes })
    }

    pub(crate) async fn hosts_of_attributes(
        &self,
        actor: &Actor,
        request: pb::GetAttributesToNodesRequestProto,
    ) -> Answer<pb::GetAttributesToNodesResponseProto> {
        let wanted = BTreeSet::from_iter(request.node_attributes.iter().map(read_key));
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        let sort = |host: Name, mut attributes: Attributes| {
            attributes.retain(|key, _| wanted.is_empty() || wanted.contains(key));
            for (key, value) in attributes {
                let (hostname, attribute_value) = (host.to_string(), value.into());
                let entry = pb::NodeToAttributeValueProto { hostname, attribute_value };
                by_key.entry(key).or_default().push(entry);
            }
        };
        self.each_host(actor, &[], sort).await?;
        let entries = by_key.into_iter().map(|(key, node_value_map)| pb::AttributeToNodesProto {
            node_attribute: write_key(&key),
            node_value_map,
        });
        Ok(pb::GetAttributesToNodesResponseProto { attributes_to_nodes: entries.collect() })
    }

    async fn each_host(
        &self,
        actor: &Actor,
        hosts: &[String],
        visit: impl FnMut(Name, Attributes),
    ) -> Answer<()> {
        self.service.each_hosts_attributes(actor, hosts, visit).await.map_err(exception::from_error)
    }
}

pub(crate) fn read(attributes: &[pb::NodeAttributeProto]) -> Attributes {
    let pair = |it: &pb::NodeAttributeProto| {
        (read_key(&it.attribute_key), it.attribute_value().trim().into())
    };
    attributes.iter().map(pair).collect()
}

fn read_key(key: &pb::NodeAttributeKeyProto) -> Name {
    match (key.attribute_prefix().trim(), key.attribute_name.trim()) {
        // Without its prefix, a name with a slash would seem to have another.
        (OWN_ATTRIBUTE, name) if !name.contains('/') => name.into(),
        (prefix, name) => format!("{prefix}/{name}").into(),
    }
}

pub(crate) fn write(attributes: &Attributes) -> Vec<pb::NodeAttributeProto> {
    let each = attributes.iter().map(|(key, value)| pb::NodeAttributeProto {
        attribute_key: write_key(key),
        attribute_type: Some(pb::NodeAttributeTypeProto::String.into()),
        attribute_value: Some(value.to_string()),
    });
    each.collect()
}

fn write_key(key: &str) -> pb::NodeAttributeKeyProto {
    let (prefix, name) = key.rsplit_once('/').unwrap_or((OWN_ATTRIBUTE, key));
    pb::NodeAttributeKeyProto { attribute_prefix: Some(prefix.into()), attribute_name: name.into() }
}
