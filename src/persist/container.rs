//! The container of a model file: a safetensors file with named settings, a version and a checksum.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::Arc;

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::util::error::{Error, Result, check_allocation};

/// Increment this when a reader of the previous version would misinterpret a new file.
const FORMAT_VERSION: u32 = 2;
/// All settings share one metadata entry, because safetensors writes several in an arbitrary order.
const SETTINGS_ENTRY: &str = "rhdb";
/// Every file has these bytes after the 8-byte header length.
const HEADER_PREFIX: &[u8] = br#"{"__metadata__":{"rhdb":"version="#;
/// safetensors stores byte arrays last, sorted by name, so this array ends the file.
const CHECKSUM_ARRAY: &str = "~crc32";

const _: () = assert!(cfg!(target_endian = "little"), "model files are little-endian");

/// An element type of the arrays in a model file.
pub(super) trait Element: Pod {
    const DTYPE: Dtype;
}

macro_rules! impl_elements {
    ($($type:ty = $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}
impl_elements!(
    half::f16 = F16,
    i8 = I8,
    u8 = U8,
    u32 = U32,
    i32 = I32,
    i64 = I64,
    u64 = U64,
    f32 = F32,
    f64 = F64
);

/// Offsets have 64 bits. A 32-bit platform reads and writes sparse rows in its own width.
impl Element for usize {
    const DTYPE: Dtype = if usize::BITS == 64 { Dtype::U64 } else { Dtype::U32 };
}

pub(super) fn create_corrupt_error(reason: impl Display) -> Error {
    Error::Model(format!("is corrupt: {reason}"))
}

/// Rejects the file, naming the setting or array `name`, unless `is_valid`.
pub(super) fn check_field(is_valid: bool, name: &str) -> Result<()> {
    if is_valid { Ok(()) } else { Err(create_corrupt_error(format!("{name} is not valid"))) }
}

/// Collects settings and borrowed arrays, and serializes them.
#[derive(Default)]
pub(super) struct ModelWriter<'a> {
    /// Prepended to the names that are written.
    pub prefix: &'static str,
    settings: String,
    arrays: Vec<(String, Dtype, &'a [u8])>,
}

impl<'a> ModelWriter<'a> {
    /// Adds a numeric setting. `Debug` prints the shortest decimal that parses back to the same bits.
    pub fn write_number(&mut self, name: &str, value: impl Debug) {
        self.write_string(name, format_args!("{value:?}"));
    }

    pub fn write_string(&mut self, name: &str, value: impl Display) {
        self.settings += &format!("{}{name}={value};", self.prefix);
    }

    pub fn write_array<V: Element>(&mut self, name: &str, values: &'a [V]) {
        self.arrays.push((format!("{}{name}", self.prefix), V::DTYPE, bytemuck::cast_slice(values)));
    }

    /// Returns the bytes of the file, including its checksum.
    pub fn serialize(mut self) -> Result<Vec<u8>> {
        self.write_array(CHECKSUM_ARRAY, &[0_u8; 4]);
        check_allocation(self.arrays.iter().map(|(_, _, bytes)| bytes.len()).sum(), || {
            "saving the model".into()
        })?;
        let create_view = |(name, dtype, bytes): (String, Dtype, &'a [u8])| {
            Ok((name, TensorView::new(dtype, vec![bytes.len() * 8 / dtype.bitsize()], bytes)?))
        };
        let settings = [(SETTINGS_ENTRY.into(), format!("version={FORMAT_VERSION};{}", self.settings))];
        let views: std::result::Result<Vec<_>, SafeTensorError> =
            self.arrays.into_iter().map(create_view).collect();
        let mut bytes = (views.and_then(|views| safetensors::serialize(views, Some(settings.into()))))
            .map_err(|error| Error::Model(format!("cannot be written: {error}")))?;
        if let Some((content, checksum)) = bytes.split_last_chunk_mut() {
            *checksum = crc32fast::hash(content).to_le_bytes();
        }
        Ok(bytes)
    }
}

/// Typed, validated access to the settings and arrays of a file.
pub(super) struct ModelReader<'a> {
    /// Prepended to the names that are read.
    prefix: &'static str,
    settings: Arc<BTreeMap<String, String>>,
    arrays: Arc<SafeTensors<'a>>,
}

impl<'a> ModelReader<'a> {
    /// Parses the header, and verifies the format, the version and the checksum.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let create_format_error = || Error::Model("is not an rhdb model, or its header is corrupt".into());
        if !bytes
            .iter()
            .skip(size_of::<u64>())
            .zip(HEADER_PREFIX)
            .all(|(actual, expected)| actual == expected)
        {
            return Err(create_format_error());
        }
        let convert_error = |error| match error {
            SafeTensorError::HeaderTooSmall
            | SafeTensorError::InvalidHeaderLength
            | SafeTensorError::MetadataIncompleteBuffer => Error::Model(format!(
                "is truncated or corrupt: its size of {} bytes does not match its header",
                bytes.len()
            )),
            error => create_corrupt_error(error),
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(convert_error)?;
        let text = header.metadata().as_ref().and_then(|entries| entries.get(SETTINGS_ENTRY));
        let pairs = text.ok_or_else(create_format_error)?.split(';').filter_map(|pair| pair.split_once('='));
        let settings = Arc::new(pairs.map(|(name, value)| (name.into(), value.into())).collect());
        let reader = Self {
            prefix: "",
            settings,
            arrays: Arc::new(SafeTensors::deserialize(bytes).map_err(convert_error)?),
        };
        let version: u32 = reader.read_setting("version")?;
        if version > FORMAT_VERSION {
            return Err(Error::Model(format!(
                "has format version {version}, which is newer than the version {FORMAT_VERSION} that rhdb {} \
                 reads. Upgrade rhdb",
                env!("CARGO_PKG_VERSION")
            )));
        }
        match bytes.split_last_chunk() {
            Some((content, checksum)) if *checksum == crc32fast::hash(content).to_le_bytes() => Ok(reader),
            _ => Err(create_corrupt_error("its checksum does not match")),
        }
    }

    /// Returns a reader of the settings and arrays whose names start with `prefix`.
    pub fn with_prefix(&self, prefix: &'static str) -> Self {
        Self { prefix, settings: Arc::clone(&self.settings), arrays: Arc::clone(&self.arrays) }
    }

    fn find_array(&self, name: &str) -> Option<TensorView<'a>> {
        self.arrays.tensor(&format!("{}{name}", self.prefix)).ok()
    }

    pub fn read_optional_setting<V: FromStr>(&self, name: &str) -> Result<Option<V>> {
        let parse_value =
            |text: &String| text.parse().map_err(|_| create_corrupt_error(format!("{name} is {text:?}")));
        self.settings.get(&format!("{}{name}", self.prefix)).map(parse_value).transpose()
    }

    pub fn read_setting<V: FromStr>(&self, name: &str) -> Result<V> {
        self.read_optional_setting(name)?.ok_or_else(|| create_corrupt_error(format!("{name} is missing")))
    }

    /// Returns the element type of an array, or `None` if the file does not have it.
    pub fn get_dtype(&self, name: &str) -> Option<Dtype> {
        self.find_array(name).map(|view| view.dtype())
    }

    /// Returns the size of an array in bytes, or 0 if the file does not have it.
    pub fn get_byte_count(&self, name: &str) -> usize {
        self.find_array(name).map_or(0, |view| view.data().len())
    }

    /// Reads an array whose elements all satisfy `is_valid`, and checks its length if one is expected.
    /// It is copied only if it is misaligned.
    pub fn read_array<V: Element>(
        &self,
        name: &str,
        expected_length: Option<usize>,
        is_valid: impl Fn(V) -> bool,
    ) -> Result<Cow<'a, [V]>> {
        let view = self.find_array(name).ok_or_else(|| create_corrupt_error(format!("{name} is missing")))?;
        check_field(view.dtype() == V::DTYPE, name)?;
        let bytes = view.data();
        let values = bytemuck::try_cast_slice(bytes)
            .map_or_else(|_| Cow::Owned(bytemuck::pod_collect_to_vec(bytes)), Cow::Borrowed);
        // Unlike `all`, a fold does not branch, so it vectorizes.
        let are_valid = values.iter().fold(true, |are_valid, &value| are_valid & is_valid(value));
        check_field(expected_length.is_none_or(|length| length == values.len()) && are_valid, name)
            .map(|()| values)
    }

    /// Iterates over the arrays whose names start with `prefix`, with the prefix removed.
    #[cfg(feature = "python")]
    pub fn iter_prefixed_arrays(&self, prefix: &str) -> impl Iterator<Item = (&str, &'a [u8])> {
        self.arrays.iter().filter_map(move |(name, view)| Some((name.strip_prefix(prefix)?, view.data())))
    }
}
