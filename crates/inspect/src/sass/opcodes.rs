//! The opcodes that NVIDIA's disassembler prints from sm_50 on, so that a misspelt one is not taken for an absent one.

const KNOWN: &str = "\
    ACQBULK ACQSHMINIT AL2P ALD ARRIVES AST ATOM ATOMG ATOMS B2R BAR BFE BFI BGMMA BMMA BMOV BMSK BPT BRA BREAK BREV BRK \
    BRX BRXU BSSY BSYNC CAL CALL CCTL CCTLL CCTLT CGAERRBAR CONT CREDUX CS2R CS2UR CSET CSETP DADD DEPBAR DFMA DMMA DMNMX \
    DMUL DSET DSETP ELECT ENDCOLLECTIVE ERRBAR EXIT F2F F2FP F2I F2IP FADD FADD2 FADD32I FCHK FCMP FENCE FFMA FFMA2 \
    FFMA32I FHADD FHFMA FLO FMNMX FMNMX3 FMUL FMUL2 FMUL32I FOOTPRINT FRND FSEL FSET FSETP FSWZADD GETLMEMBASE HADD2 \
    HADD2_32I HFMA2 HFMA2_32I HGMMA HMMA HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD IADD3 IADD32I \
    ICMP IDP IDP4A IGMMA IMAD IMADSP IMMA IMNMX IMUL IMUL32I ISCADD ISCADD32I ISET ISETP JCAL JMP JMX JMXU KILL LD LDC \
    LDCU LDG LDGDEPBAR LDGMC LDGSTS LDL LDS LDSM LDT LDTM LEA LEPC LOP LOP3 LOP32I MATCH MEMBAR MOV MOV32I MOVM MUFU \
    NANOSLEEP NOP OMMA P2R PBK PCNT PEXIT PLOP3 PMTRIG POPC PREEXIT PRET PRMT PSET PSETP QGMMA QMMA QSPC R2B R2P R2UR RED \
    REDAS REDG REDUX RET RPCMOV RRO RTT S2R S2UR SEL SETCTAID SETLMEMBASE SGXT SHF SHFL SHL SHR SSY ST STAS STG STL STS \
    STSM STT STTM SUATOM SULD SURED SUST SYNC SYNCS TEX TEXS TLD TLD4 TLD4S TLDS TMML TXD TXQ UBLKCP UBLKPF UBLKRED \
    UCGABAR_ARV UCGABAR_WAIT UCLEA UGETNEXTWORKID UMEMSETS UP2UR UR2UP UREDGR USETMAXREG USTGR UTCATOMSWS UTCBAR UTCCP \
    UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTCSHIFT UTMACCTL UTMACMDFLUSH UTMALDG UTMAPF UTMAREDG UTMASTG UVIRTCOUNT VABSDIFF \
    VABSDIFF4 VADD VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 VMAD VMNMX VOTE VOTEU VSET VSETP VSHL VSHR WARPGROUP \
    WARPGROUPSET WARPSYNC XMAD YIELD";

/// Why no instruction can match a pattern of `count`, if that is plain to see.
pub(crate) fn flaw(pattern: &str) -> Option<String> {
    let mut parts = pattern.split('.');
    let operation = parts.next()?;
    // An instruction of the uniform data path has a `U` before the name of its twin.
    if !KNOWN.split(' ').any(|known| known == operation || operation.strip_prefix('U') == Some(known)) {
        let near = KNOWN.split(' ').map(|known| (strsim::damerau_levenshtein(known, operation), known));
        let near = near.filter(|&(distance, _)| distance == 1).min_by_key(|(_, known)| known.len() != operation.len());
        let hint = near.map_or(String::new(), |(_, known)| format!("; did you mean `{known}`?"));
        return Some(format!("`{operation}` is no known opcode{hint}"));
    }
    super::mix::access(operation)?;
    let width = parts.find(|part| part.parse().is_ok_and(|bits: u64| !matches!(bits, 8 | 16 | 32 | 64 | 128 | 256)))?;
    Some(format!("no access is {width} bits wide"))
}
