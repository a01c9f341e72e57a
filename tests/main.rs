//! Drives the real `deja` in temporary homes. One binary, so one link step.

#![cfg(unix)]
#![allow(dead_code, unused_imports)]

mod support;

mod install;
mod recordings;
